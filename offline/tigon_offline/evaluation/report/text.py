"""An evaluation for the terminal."""

import textwrap
from collections.abc import Iterator

from tigon_offline.evaluation.report.sections import overview, sections
from tigon_offline.evaluation.results import Evaluation

WIDTH = 100


def as_text(evaluation: Evaluation) -> str:
    lines = [textwrap.fill(line, WIDTH) for line in overview(evaluation)]
    lines += [textwrap.fill(f"Note: {note}", WIDTH) for note in evaluation.notes]
    for section in sections(evaluation):
        lines += ["", section.title, *textwrap.wrap(section.text, WIDTH), *aligned(section.table)]
    return "\n".join(lines)


def aligned(table: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
