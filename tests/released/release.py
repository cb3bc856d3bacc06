"""A release's folder of fixtures. Tests work on an unpacked copy, and never write to the folder."""

import json
import lzma
import re
import shutil
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASES = Path(__file__).parent
MAIN_MODEL = "tigon"  # the stores and the backup were written under this one
SHOP_MODEL = "shop"  # has event types and a running experiment, and stores of its own with events


class Release:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name

    def document(self, name):
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def shown(self, surface):
        """The part of a recorded surface that the release's manual names."""
        schema, words = self.document(f"surfaces/{surface}"), self.document("surfaces/documented")
        words = set(words["python" if surface in ("python_names", "results") else "all"])
        if surface != "settings":
            return _only_named(schema, words)
        words |= {word.lower().removeprefix("tigon_") for word in words}
        parts = {name: _only_named(each, words) for name, each in schema["properties"].items()}
        return schema | {"properties": parts}

    def exchanges(self, model):
        """Each request with its status and answer, in the order in which they were sent."""
        with lzma.open(self.folder / "answers" / f"{model}.jsonl.xz") as lines:
            return [json.loads(line) for line in lines]

    def sample(self, model):
        """All edits and look-ups, and a share of the lists. The models' shares cover them all."""
        models = self.models()
        return [
            each
            for number, each in enumerate(self.exchanges(model))
            if each["path"] != "/recommend"
            or each["status"] != 200
            or models[number % len(models)] == model
        ]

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
        unpacked = _unpacked(self.folder / "models.tar.xz")
        return shutil.copytree(unpacked.name, target, dirs_exist_ok=True)


@cache
def _unpacked(path):
    """Once, as copying is four times quicker."""
    folder = TemporaryDirectory()
    with tarfile.open(path) as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def _only_named(schema, words):
    if "properties" not in schema:
        return schema
    members = schema["properties"]
    # A key with a space is a fact about its parent, such as "at position 1".
    names = [n for n in members if " " in n or re.sub("_(bucket|count|sum)$", "", n) in words]
    return schema | {"properties": {name: _only_named(members[name], words) for name in names}}


def first_release():
    return Release(RELEASES / "a92b979")


def releases():
    return [Release(path.parent) for path in sorted(RELEASES.glob("*/models.tar.xz"))]
