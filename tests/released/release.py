"""A release's folder of fixtures. Tests work on an unpacked copy, and never write to the folder."""

import json
import lzma
import tarfile
from pathlib import Path

RELEASES = Path(__file__).parent
MAIN_MODEL = "tigon"  # the stores and the backup were written under this one


class Release:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name

    def document(self, name):
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def exchanges(self, model):
        """Each request with its status and answer, in the order in which they were sent."""
        with lzma.open(self.folder / "answers" / f"{model}.jsonl.xz") as lines:
            return [json.loads(line) for line in lines]

    def rankings(self, model, phase):
        """The single lists that were served before any edit (`trained`), or after (`edited`)."""
        return [
            each
            for each in self.exchanges(model)
            if each["name"].startswith(phase)
            and each["path"] in ("/recommend", "/similar")
            and each["status"] == 200
        ]

    def models(self):
        return sorted(path.name.partition(".")[0] for path in self.folder.glob("answers/*.xz"))

    def unpack_models(self, target):
        with tarfile.open(self.folder / "models.tar.xz") as archive:
            archive.extractall(target, filter="data")
        return target


def releases():
    return [Release(path.parent) for path in sorted(RELEASES.glob("*/models.tar.xz"))]
