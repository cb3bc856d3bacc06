"""The experiment that a `Recommender` takes part in."""

import logging
import math
import time

from tigon_models.bundle.experiment import Experiment, read_experiment
from tigon_models.errors import BundleError
from tigon_service.settings import Settings

logger = logging.getLogger("tigon")


class RunningExperiment:
    """Read again as often as a worker does. A test of versions is left out: there is only one."""

    def __init__(self, settings: Settings | None) -> None:
        self._settings = settings
        self._found: Experiment | None = None
        self.forget()

    def forget(self) -> None:
        self._read_at = -math.inf

    def get(self) -> Experiment | None:
        settings, now = self._settings, time.monotonic()
        if settings is not None and now - self._read_at >= settings.model_poll_seconds:
            try:
                found = read_experiment(settings.model_dir)
                self._found = found if found and found.kind != "model" else None
            except BundleError as error:
                logger.warning("The experiment goes on as it was: %s", error)
            self._read_at = now
        return self._found
