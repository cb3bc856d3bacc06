"""Makes a small log take every path that a large one does."""

from tigon_offline.data import dataset, rows, scratch
from tigon_offline.data.reading.opening import contents, text
from tigon_offline.export import timeline


def use_small_blocks(monkeypatch, height, piece_bytes=200):
    for module, name, value in (
        (rows, "BLOCK_ROWS", height),
        (rows, "_MOST_PARTS", 3),
        (scratch, "HELD_BYTES", 0),
        (scratch, "HELD_TEXT_BYTES", 0),
        (contents, "PIECE_BYTES", piece_bytes),
        (text, "BLOCK_BYTES", piece_bytes + 1),
        (dataset, "PART_EVENTS", height),
        (timeline, "BLOCK", height),
    ):
        monkeypatch.setattr(module, name, value)
