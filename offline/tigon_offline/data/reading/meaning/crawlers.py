"""Find the rows that a crawler made, by the list of the package crawler-user-agents."""

import re
from functools import cache

import polars as pl

from tigon_models.cells import TRUE
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.log import switched_off
from tigon_offline.data.reading.roles.names import BOT_FLAG, USER_AGENT
from tigon_offline.data.rows import Rows

_SAYS_SO = r"(?i)bot\b|crawl|spider|scrap|httrack|https?://"
# An app may bear a name that is on the list, and so may the browser inside a messenger.
_APP = r"CFNetwork|Darwin|Dalvik|okhttp|Alamofire|Dart/|Electron/|FBAN|FB_IAB|MetaIAB|; wv\)"
_NAMED_BOT = r"(?i)^\w*(?:bot|spider|crawler)(?:/[\d.]+)?$"  # a name without the rest of its agent
_CHUNK = 200  # patterns; far more make the automaton too large to be quick


def find_crawlers(part: LogPart, options: InputOptions) -> tuple[str, Rows, pl.Expr] | None:
    """Return the column that tells, the rows with its cells, and whether a crawler made each."""
    table = part.table
    given, schema = options.user_agent_column, table.frame.collect_schema()
    if switched_off(given, table):
        return None
    names = [name for name in table.columns if not schema[name].is_nested()]
    agent = USER_AGENT.require(names, given, table.name) if given else USER_AGENT.likeliest(names)
    flag = BOT_FLAG.likeliest(names)
    if not (used := [name for name in (agent, flag) if name]):
        return None
    columns = {"agent": agent, "bot": flag}
    rows = part.with_cells(
        *(pl.col(n).cast(pl.String).alias(as_) for as_, n in columns.items() if n)
    )
    marks = []
    if agent:
        agents = rows.distinct(pl.col("agent"))
        marks.append(pl.col("agent").is_in(agents.filter(are_crawlers(agents)).implode()))
    if flag:
        marks.append(pl.col("bot").str.to_lowercase().is_in([*TRUE, "1"]))
    return used[0], rows, pl.any_horizontal(marks).fill_null(False)


def are_crawlers(agents: pl.Series) -> pl.Series:
    # Web servers' logs write a plus or %20 for a space, and some pipelines lower the case.
    agent = pl.first().str.replace_all(r"%20|\+", " ").str.replace_all("(?i)%2F", "/")
    is_lowered = ~pl.first().str.contains("[A-Z]")
    lowered = pl.when(is_lowered).then(agent)
    listed = agent.str.contains(_NAMED_BOT) | pl.any_horizontal(
        agent.str.contains(pattern) | lowered.str.contains(f"(?i){pattern}")
        for pattern in _patterns()
    )
    is_app = agent.str.contains(f"(?i){_APP}") & ~agent.str.contains(_SAYS_SO)
    return agents.to_frame().select((listed & ~is_app).fill_null(False)).to_series()


@cache
def _patterns() -> list[str]:
    """Shops' own apps and servers send events through HTTP libraries, so those don't count."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    patterns = [
        entry["pattern"]
        for entry in CRAWLER_USER_AGENTS_DATA
        if "http-library" not in entry["tags"] or re.search(_SAYS_SO, entry["pattern"])
    ]
    return ["|".join(patterns[n : n + _CHUNK]) for n in range(0, len(patterns), _CHUNK)]
