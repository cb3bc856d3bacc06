"""The experiment that a `Recommender` takes part in."""

import logging
import math
import time

from tigon_models.bundle.experiment import Experiment, read_experiment
from tigon_models.bundle.storage.urls import open_storage
from tigon_models.errors import BundleError
from tigon_service.connections.model_directory import last_seen
from tigon_service.settings import Settings

logger = logging.getLogger("tigon")


class RunningExperiment:
    """Read again as often as a worker does. A test of versions is left out: there is only one."""

    def __init__(self, settings: Settings | None) -> None:
        self._settings = settings
        self._found: Experiment | None = None
        self.read_again()

    def read_again(self) -> None:
        """Wait for the directory here, so that no list has to."""
        if self._settings is not None:
            open_storage(self._settings.model_dir).look()
        self._read_at = -math.inf

    def get(self) -> Experiment | None:
        settings, now = self._settings, time.monotonic()
        if settings is not None and now - self._read_at >= settings.model_poll_seconds:
            try:
                found = read_experiment(last_seen(settings))
                self._found = found if found and found.kind != "model" else None
            except BundleError as error:
                logger.warning("The experiment goes on as it was: %s", error)
            self._read_at = now
        return self._found
