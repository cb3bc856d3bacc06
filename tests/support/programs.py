"""Finds the programs that some tests start. A missing one skips its tests, but fails them in CI."""

import os
import shutil

import pytest


def require_program(*names, install):
    """Return the path of the first of these names that is on the PATH."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{names[0]} is not installed: {install}")
    return path
