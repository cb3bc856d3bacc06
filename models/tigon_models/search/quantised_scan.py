"""Compares queries with every warm item in 8-bit integers, which read a quarter of the memory."""

from pathlib import Path

from tigon_models.arrays import Floats

SCAN_FILE = "scan.onnx"


class QuantisedScan:
    def __init__(self, path: Path, threads: int) -> None:
        from tigon_models.engines.sessions import open_session

        self._session = open_session(path, device="cpu", threads=threads)

    def __call__(self, queries: Floats) -> tuple[Floats, Floats]:
        """Return rough cosines [queries, items], and how far two may be misordered [queries]."""
        cosines, slacks = self._session.run(["cosines", "slacks"], {"queries": queries})
        return cosines, slacks[:, 0]
