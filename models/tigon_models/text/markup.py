"""HTML, reduced to the text that a visitor would read."""

import html
import re
from html.parser import HTMLParser

# A closing tag, or one that needs none. "Cable <USB-C>" has neither.
_TAG = re.compile(r"</[a-z]\w*\s*>|<(br|hr|p|li|img|meta|div|span)\b[^<>]*>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
_INLINE = {"a", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"}
_UNSEEN = {"script", "style"}
MAX_CHARACTERS = 50_000  # far more than an encoder reads


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_seen = True

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_seen = tag not in _UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self._is_seen = True
        if tag not in _INLINE:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if self._is_seen:
            self.parts.append(data)


def plain_text(text: str) -> str:
    """Text without markup is returned as it is."""
    if not _TAG.search(text):  # a feed may escape its HTML once more
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        if not _TAG.search(text):
            return text
    reader = _Reader()
    # The parser raises on sections such as Word's <![if …]>, and a browser skips them.
    reader.feed(
        text[:MAX_CHARACTERS].replace("<![CDATA[", "").replace("]]>", "").replace("<![", "<!")
    )
    reader.feed("<br>")  # lets go of the last text, without `close`'s slow search for an end
    return " ".join("".join(reader.parts).split())
