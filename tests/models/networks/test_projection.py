"""The fixed scaling of text embeddings, on catalogues too small to span their space."""

from dataclasses import replace

import pytest
import torch

from tests.support.random_networks import CAUSAL, SMALL
from tigon_models.networks.projection import ItemProjection


@pytest.mark.parametrize("kind", ["linear", "mlp"])
@pytest.mark.parametrize("distinct", [1, 4])
def test_what_no_warm_item_varies_in_does_not_move_a_new_item(kind, distinct):
    projection = ItemProjection(
        replace(CAUSAL, projection=kind), replace(SMALL, embedding_width=16)
    )
    warm = torch.eye(16)[:distinct].repeat(5, 1)
    projection.fit_scaling(warm)
    with_a_new_word = warm + torch.eye(16)[-1]
    torch.testing.assert_close(projection.scale(with_a_new_word), projection.scale(warm))
    assert len(projection.scale(warm).round(decimals=3).unique(dim=0)) == distinct
