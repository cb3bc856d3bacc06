"""Embeds as much text as a run reads, and has the time for."""

from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Catalogue
from tigon_offline.features.text import Embeddings, blank_embeddings, embed_catalogue
from tigon_offline.runtime.progress import Reporter
from tigon_offline.runtime.time_budget import OutOfTime, TimeBudget

EMBEDDING_SHARE = 0.6  # of the time left


def needed_embeddings(
    catalogue: Catalogue,
    config: Config,
    threads: int,
    budget: TimeBudget,
    reporter: Reporter,
    *,
    hashed: bool | None,
) -> Embeddings:
    """`hashed` is whether a resumed run's tokenizer had hashed text, or None in a new run."""
    if not config.reads_text and catalogue.embeddings is None:
        return blank_embeddings(len(catalogue))
    seconds = budget.share_of_rest(EMBEDDING_SHARE)
    if hashed is None and seconds is not None:
        try:
            return embed_catalogue(catalogue, config.text, threads, reporter, seconds)
        except OutOfTime as late:
            hashed = True
            reporter.say(
                f"Embedding the text would take at least {late.seconds:.0f} s, too much of "
                f"--max-minutes, so this model has hashed text instead of an encoder's, "
                "which is less accurate. A longer run continues from what is now cached."
            )
    text = config.text.model_copy(update={"encoder": "hashed"}) if hashed else config.text
    return embed_catalogue(catalogue, text, threads, reporter)
