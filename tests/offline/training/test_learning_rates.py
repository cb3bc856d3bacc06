"""Which weights learn at which rate."""

import pytest
from safetensors.numpy import load_file

from tests.support.planted import recipe_settings, train_tiny
from tests.support.random_networks import FULL_T5, random_generator
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.base import WEIGHTS_FILE


def test_the_token_tables_are_weights_of_the_t5():
    network = random_generator(FULL_T5)[0].network
    assert set(network.token_tables) <= dict(network.named_parameters()).keys()


def test_the_token_rate_lengthens_the_tables_step_alone(stories, tmp_path):
    def after_one_step(rate):
        out = tmp_path / str(rate)
        settings = recipe_settings("tiger") | {"training.steps": 1, "training.token_rate": rate}
        train_tiny(stories.events, stories.items, out, settings)
        return load_file(ModelDirectory(out).open().path / WEIGHTS_FILE)

    slow, fast = after_one_step(1), after_one_step(31)
    changes = {name: float(abs(fast[name] - slow[name]).max()) for name in slow}
    # Adam's first step is as long as the rate, which at a schedule's end is 1% of 0.01.
    assert changes["tokens.weight"] == pytest.approx(30 * 1e-4, rel=0.01)
    assert {name for name, change in changes.items() if change} == {
        "tokens.weight",
        "encoder.position_bias.weight",
        "decoder.position_bias.weight",
    }
