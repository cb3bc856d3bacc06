"""The weights that an update starts from."""

from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load_file

from tigon_models.arrays import Ints
from tigon_models.bundle.files import Bundle
from tigon_models.engines.base import WEIGHTS_FILE
from tigon_models.networks.base import Network
from tigon_offline.training.items import ItemTable

NEW_ITEM = -1


@dataclass(frozen=True)
class WarmStart:
    parent: Bundle
    since: int  # the parent has seen the events up to this time
    rows: Ints  # [items], each one's row among the parent's warm items, or NEW_ITEM

    def load_network(self, network: Network) -> None:
        network.load_state_dict(load_file(self.parent.path / WEIGHTS_FILE))

    def load_residuals(self, items: ItemTable) -> None:
        """A bundle keeps whole vectors: a residual is what the item's content doesn't explain."""
        values = items.residuals.values
        if not len(values):
            return
        kept = np.flatnonzero(self.rows != NEW_ITEM)
        rows = self.rows[kept]
        vectors = self.parent.array("directions")[rows] * self.parent.array("lengths")[rows, None]
        places = torch.from_numpy(kept).to(values.device)
        values[places] = torch.from_numpy(vectors).to(values) - items.current_vectors(places)
