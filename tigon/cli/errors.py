"""How a command ends on an error that its user can act on: with one line, and status 1."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tigon.extras import naming_missing_extras
from tigon_models.errors import TigonError


@contextmanager
def exiting_on_errors() -> Iterator[None]:
    try:
        with naming_missing_extras():
            yield
    except TigonError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}")
