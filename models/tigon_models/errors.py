"""Errors that a user can act on. Each message is one line that names the cause."""


class TigonError(Exception):
    """The base of every error that Tigon raises on purpose."""


class InputError(TigonError):
    """A log, a catalogue or a setting can't be used as given."""


class BundleError(TigonError):
    """A model directory is missing, damaged, or in a format that this release doesn't know."""


class BucketError(TigonError):
    """A bucket can't be reached or used, so nothing is known of what it holds."""


class DeviceError(TigonError):
    """The requested device or engine can't run here."""


class RequestError(TigonError):
    """A query or an item can't be served as given. The message starts with the field."""

    def __init__(self, message: str, *, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.code = code
