from collections.abc import Sequence

from tigon_models.engines.base import HistoryBatch
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model

def network_input(histories: Sequence[History], model: Model) -> HistoryBatch:
    """Take the newest visits or events that fit the network, from histories that aren't empty."""
