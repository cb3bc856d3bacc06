"""How much of a text a tokenizer's vocabulary covers."""

import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_UNKNOWN = ("[UNK]", "<unk>")


def coverage(tokenizer: "Tokenizer", texts: Iterable[str]) -> float:
    """Return the share of letters that the tokenizer reads, up to where it cuts each text.

    A letter is lost in an unknown token, or where a foreign script is spelt letter by letter.
    """
    unknown = {tokenizer.token_to_id(name) for name in _UNKNOWN}
    letters = lost = 0
    for text in texts:
        tokens = tokenizer.encode(text, add_special_tokens=False)
        for (start, stop), token in dict(zip(tokens.offsets, tokens.ids, strict=True)).items():
            piece = "".join(filter(str.isalpha, text[start:stop]))
            letters += len(piece)
            if token in unknown or (len(piece) == 1 and _is_foreign_letter(piece)):
                lost += len(piece)
    return 1 - lost / max(letters, 1)


def _is_foreign_letter(character: str) -> bool:
    """An ideograph or a Korean syllable alone can be a word."""
    return not unicodedata.name(character, "").startswith(("LATIN", "CJK", "HANGUL SYLLABLE"))
