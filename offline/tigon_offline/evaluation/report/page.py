"""An evaluation as one HTML page, with no script and nothing to fetch."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from html import escape
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from tigon_offline.evaluation.report import plots
from tigon_offline.evaluation.report.sections import AS_SERVED, Section, overview, sections
from tigon_offline.evaluation.report.terms import terms_in
from tigon_offline.evaluation.results import Evaluation, NotApplicable

PLOTS: dict[str, Callable[[Any], Figure | None]] = {
    "removed": plots.group_scores,
    "kept": plots.group_scores,
    "recall_by_beam": plots.recall_by_beam,
    "cold_generation": plots.cold_generation,
    "same_category": plots.same_category,
    "by_gap": plots.group_scores,
    "by_popularity": plots.group_scores,
    "coverage": plots.coverage,
    "codes": plots.codes,
}
TOKENIZER_TITLES = {"famae": "Tokenizer training: FAMAE", "rqvae": "Tokenizer training: RQ-VAE"}
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 1040px; margin: 0 auto; padding: 24px 20px 64px; overflow-wrap: break-word; }
h1 { font-size: 26px; margin: 0 0 8px; }
h2 { font-size: 19px; margin: 36px 0 6px; padding-top: 18px; border-top: 1px solid #dfe3ea; }
p { margin: 6px 0; color: #414b5a; }
a { color: #2b6cb0; text-decoration: none; }
nav { display: flex; flex-wrap: wrap; gap: 2px 18px; margin-top: 14px; font-size: 14px; }
.note { background: #fff7e6; border-left: 3px solid #dd7a21; padding: 6px 12px; }
.wide { overflow-x: auto; margin-top: 12px; }
svg { display: block; width: 100%; min-width: 720px; height: auto; }
svg text { font-family: system-ui, sans-serif !important; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: 3px 24px 3px 0; white-space: nowrap; }
th { font-weight: 600; }
tr.opens td { border-top: 1px solid #e8ebf0; }
small { color: #667085; font-size: 12px; }
pre { background: #f5f7fa; padding: 12px; overflow-x: auto; font-size: 13px; }
dt { margin-top: 10px; font-weight: 600; }
dd { margin: 0; color: #414b5a; }
summary { cursor: pointer; margin-top: 24px; font-weight: 600; }
"""


def as_html(evaluation: Evaluation, training: Mapping[str, Any]) -> str:
    """`training` is the bundle's record of its training run."""
    with matplotlib.rc_context(plots.STYLE):
        parts = [*_findings(evaluation), *_training(training)]
        body = [_section(section, figure) for section, figure in parts]
    title = escape(f"Tigon evaluation: {evaluation.model.recipe} {evaluation.model.version}")
    links = (f'<a href="#{section.key}">{escape(section.title)}</a>' for section, _ in parts)
    settings = escape(json.dumps(training["config"], indent=2, ensure_ascii=False))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<title>{title}</title><link rel="icon" href="data:,"><style>{STYLE}</style></head>',
            f"<body><h1>{title}</h1>",
            *(f"<p>{_prose(line)}</p>" for line in overview(evaluation)),
            *(f'<p class="note">{_prose(note)}</p>' for note in evaluation.notes),
            f'<nav>{"".join(links)}<a href="#terms">What the terms mean</a></nav>',
            *body,
            _terms(evaluation, [section for section, _ in parts]),
            f"<details><summary>Training settings</summary><pre>{settings}</pre></details>",
            "</body></html>\n",
        ]
    )


def _findings(evaluation: Evaluation) -> Iterator[tuple[Section, Figure | None]]:
    if evaluation.replay:
        text = "The model beside the best baseline of each group of visits."
        yield Section("replay", "Replay", text), plots.replay(evaluation.replay)
        yield from ((section, None) for section in sections(evaluation))
        return
    found: dict[str, Any] = vars(evaluation.analyses) if evaluation.analyses else {}
    found = found | {str(seen): groups for seen, groups in evaluation.scores.items()}
    for section in sections(evaluation):
        if section.key == AS_SERVED or evaluation.shown:
            yield section, None
            continue
        finding = found[section.key]
        yield section, None if isinstance(finding, NotApplicable) else PLOTS[section.key](finding)


def _training(record: Mapping[str, Any]) -> Iterator[tuple[Section, Figure | None]]:
    run, dense_head = record["training"], record["config"]["network"]["dense_head"]
    ending = "; validation stopped it early" if run["stopped_early"] else ""
    text = (
        f"{run['step']:,} steps over {run['examples']:,} examples in {run['seconds']:,.0f} s"
        f"{ending}. From reading to export, the run took {record['seconds']:,.0f} s."
    )
    curves = plots.training_curves(run["curves"], dense_head=dense_head)
    yield Section("training", "Training", text), curves
    for name, losses in record["tokenizer"]["curves"].items():
        if figure := plots.tokenizer_curves(losses):
            yield Section(name, TOKENIZER_TITLES[name]), figure


def _section(section: Section, figure: Figure | None) -> str:
    blocks = [_svg(figure, section)] if figure else []
    blocks += [_table(section.table)] if section.table else []
    return (
        f'<section id="{section.key}"><h2>{escape(section.title)}</h2><p>{_prose(section.text)}</p>'
        + "".join(f'<div class="wide">{block}</div>' for block in blocks)
        + "</section>"
    )


def _terms(evaluation: Evaluation, shown: list[Section]) -> str:
    words = [*overview(evaluation), *evaluation.notes]
    for section in shown:
        words += [section.title, section.text, *(cell for row in section.table for cell in row)]
    entries = "".join(
        f"<dt>{escape(term)}</dt><dd>{_prose(meaning)}</dd>"
        for term, meaning in terms_in("\n".join(words)).items()
    )
    return f'<footer id="terms"><h2>What the terms mean</h2><dl>{entries}</dl></footer>'


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _table(table: list[list[str]]) -> str:
    def cell(text: str) -> str:
        return "<td>" + re.sub(r"\[.*\]", r"<small>\g<0></small>", escape(text)) + "</td>"

    header = "".join(f"<th>{escape(name)}</th>" for name in table[0])
    rows = [
        ('<tr class="opens">' if row[0] else "<tr>") + "".join(map(cell, row)) + "</tr>"
        for row in table[1:]
    ]
    return f"<table><thead><tr>{header}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _svg(figure: Figure, section: Section) -> str:
    file = io.StringIO()
    # The figures share one document, so each needs IDs of its own.
    with matplotlib.rc_context({"svg.hashsalt": section.key}):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", metadata=metadata)
    markup = re.sub(r'<g id="[^"]*"', "<g", file.getvalue().partition("<svg")[2])
    return f'<svg role="img" aria-label="{escape(section.title)}"{markup}'
