"""Muon, against a singular value decomposition and PyTorch's own."""

import pytest
import torch

from tests.support.random_networks import FULL_T5, random_generator
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.runtime.muon import Muon, orthogonalise
from tigon_offline.training.optimiser import hidden_matrices, parameter_groups


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-3
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < values.diag().min() <= values.diag().max() < 1.25


def test_its_steps_are_those_of_pytorchs():
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(24, 8, generator=generator)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    muon = Muon([ours], weight_decay=0.1)
    reference = torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, 24, 8, generator=generator):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        muon.step(0.1)
        reference.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()  # theirs has 16 bits


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_each_weight_has_one_optimiser(optimiser):
    network, config = random_generator(FULL_T5)[0].network, TrainingConfig(optimiser=optimiser)
    matrices = hidden_matrices(network, config)
    others = [each for group in parameter_groups(network, config) for each in group["params"]]
    assert sorted(map(id, [*matrices.values(), *others])) == sorted(map(id, network.parameters()))
    assert bool(matrices) == (optimiser == "muon")
    assert not matrices.keys() & set(network.token_tables)
