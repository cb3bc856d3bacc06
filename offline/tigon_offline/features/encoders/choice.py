"""Chooses an encoder that can read the catalogue's language."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from tigon_models.errors import InputError
from tigon_models.text.coverage import coverage
from tigon_offline.config.schema import TextConfig
from tigon_offline.features.encoders.files import (
    MULTILINGUAL,
    find_encoder_files,
    find_tokenizer,
)
from tigon_offline.features.encoders.hub import REMEDY, DownloadError
from tigon_offline.runtime.progress import Reporter

ENOUGH = 0.85  # of the letters


def choose_encoder(config: TextConfig, sample: Sequence[str], reporter: Reporter) -> TextConfig:
    """If the encoder reads little of the sample's text, change it or else warn."""
    if all(map(str.isascii, sample)) or (read := _coverage(config, sample)) >= ENOUGH:
        return config
    finding = f"{config.encoder} reads only {read:.0%} of the catalogue's text"
    if config.multilingual:
        # English column names would drown a short title, and this encoder blurs short ones.
        changes = {"encoder": MULTILINGUAL, "column_names": False, "with_hashed": True}
        other = config.model_copy(update=changes)
        try:
            if (better := _coverage(other, sample)) > read:
                find_encoder_files(other)
                reporter.say(
                    f"{finding}, so this model uses {MULTILINGUAL}, which reads {better:.0%}. "
                    "text.encoder overrides that."
                )
                return other
        except DownloadError as error:
            finding += f", and {MULTILINGUAL} can't be had ({error.cause})"
    reporter.say(
        f"warning: {finding}. New items will be placed poorly: "
        "set text.encoder to an encoder for its language, or to `hashed`."
    )
    return config


def _coverage(config: TextConfig, sample: Sequence[str]) -> float:
    path = find_tokenizer(config.encoder)
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises no narrower class
        raise InputError(f"the encoder {config.encoder} fails ({error}): {REMEDY}") from error
    tokenizer.enable_truncation(config.max_tokens)
    return coverage(tokenizer, sample)
