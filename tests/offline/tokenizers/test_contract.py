"""What every quantizer promises, with either source."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import torch
from pydantic import ValidationError

from tigon_models.errors import BundleError, InputError
from tigon_models.semantic_ids.quantizers import load_tokenizer
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.fit import code_statistics, fit_tokenizer
from tigon_offline.tokenizers.sizes import prefix_sizes

KINDS = ["kmeans", "rqvae", "gaoq"]
GROUPS = 4
SMALL = {
    "rqvae_steps": 10,
    "rqvae_hidden": (16,),
    "rqvae_width": 8,
    "famae_steps": 4,
    "famae_width": 16,
    "famae_layers": 1,
    "famae_batch_size": 64,
}


def planted(items=132, cold=12):
    """Items in groups that share a direction and a field. Each user keeps to one group."""
    rng = np.random.default_rng(0)
    groups = np.arange(items) % GROUPS
    embeddings = rng.normal(size=(GROUPS, 12))[groups] + 0.1 * rng.normal(size=(items, 12))
    warm = np.arange(items) >= cold
    users = 80
    events = [rng.choice(np.flatnonzero(warm & (groups == u % GROUPS)), 4) for u in range(users)]
    log = Log(
        pl.Series(map(str, range(users))),
        np.arange(users + 1) * 4,
        np.concatenate(events),
        np.cumsum(rng.integers(0, 10_000, users * 4)),
    )
    return {
        "embeddings": (embeddings + 5).astype(np.float32),
        "fields": np.stack([groups, groups + 1], axis=1),
        "field_sizes": (GROUPS, GROUPS + 3),
        "warm": warm,
        "log": log,
        "seed": 0,
        "device": torch.device("cpu"),
    }


def fit(config, **changes):
    return fit_tokenizer(config, **planted() | changes)


fitted = cache(fit)


def small(**settings):
    return TokenizerConfig(**SMALL | settings)


def assert_valid(ids, warm):
    assert ids.codes.shape == (len(warm), len(ids.sizes))
    assert ((ids.codes >= 0) & (ids.codes < ids.sizes)).all()
    assert len(np.unique(ids.codes[warm], axis=0)) == warm.sum()
    assert np.array_equal(ids.codes[:, -1] == ids.sizes[-1] - 1, ~warm)


@pytest.fixture(params=[f"{kind}-{source}" for kind in KINDS for source in ("text", "famae")])
def config(request):
    kind, source = request.param.split("-")
    return small(kind=kind, source=source)


def test_warm_codes_are_unique_and_cold_items_end_in_the_reserved_code(config):
    assert_valid(fitted(config), planted()["warm"])


def test_a_stored_tokenizer_gives_a_new_item_the_same_prefix_alone_or_in_company(config):
    ids, data = fitted(config), planted()
    stored = safetensors.numpy.load(safetensors.numpy.save(ids.tokenizer.arrays()))
    tokenizer = load_tokenizer(ids.tokenizer.kind, stored)
    assert tokenizer.kind == config.kind
    for item in np.flatnonzero(~data["warm"]):
        prefix = tokenizer.prefixes(data["embeddings"][[item]], data["fields"][[item]])
        assert prefix.tolist() == [ids.codes[item, :-1].tolist()]


def test_cold_items_and_their_events_leave_no_trace(config):
    data = planted()
    warm, log = data["warm"], data["log"]
    data["embeddings"][~warm] = -100
    data["fields"][~warm, 1] = 0
    with_cold_events = Log(
        pl.concat([log.user_ids, pl.Series(["late"])]),
        np.append(log.offsets, len(log) + 2),
        np.append(log.items, [0, 1]),
        np.append(log.timestamps, [5, 6]),
    )
    first, second = fitted(config), fit_tokenizer(config, **data | {"log": with_cold_events})
    assert np.array_equal(first.codes[warm], second.codes[warm])
    assert first.statistics == second.statistics
    for name, array in first.tokenizer.arrays().items():
        assert array.tobytes() == second.tokenizer.arrays()[name].tobytes(), name


def test_the_seed_matters_and_the_inputs_and_global_generator_are_untouched(config):
    data, state = planted(), torch.get_rng_state()
    other = fit_tokenizer(config, **data | {"seed": 1})
    assert not np.array_equal(other.codes, fitted(config).codes)
    assert np.array_equal(data["embeddings"], planted()["embeddings"])
    assert torch.equal(state, torch.get_rng_state())


def test_a_new_item_lands_among_its_own_group(config):
    codes, warm = fitted(config).codes, planted()["warm"]
    groups = np.arange(len(warm)) % GROUPS
    same_code = codes[~warm, :1] == codes[warm, 0]
    same_group = groups[~warm, None] == groups[warm]
    assert same_group[same_code].mean() > 0.7  # a quarter by chance


def test_a_dozen_items_with_no_catalogue(config):
    data = planted(items=12, cold=0)
    data |= {"fields": np.zeros((12, 0), np.int64), "field_sizes": ()}
    data["embeddings"][:] = 0
    assert_valid(fit_tokenizer(config, **data), data["warm"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("items", [1, 2, 5])
def test_fewer_items_than_codes(kind, items):
    warm = np.arange(132) >= 132 - items
    assert_valid(fit(small(kind=kind, sizes=(8, 8)), warm=warm), warm)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("identical", [700, 1000])
def test_identical_embeddings_keep_the_last_level_bounded(kind, identical):
    data = planted(items=1000)
    data["embeddings"][:identical] = 0
    ids = fit_tokenizer(small(kind=kind), **data)
    assert_valid(ids, data["warm"])
    assert ids.sizes[-1] <= 64


def test_progress_rises_to_one_and_statistics_are_json(config):
    fractions = []
    statistics = fit(config, on_progress=fractions.append).statistics
    assert np.all(np.diff([0, *fractions]) >= -1e-9) and fractions[-1] == 1
    assert json.loads(json.dumps(statistics, allow_nan=False)) == statistics
    assert set(statistics["curves"]) == {config.kind, config.source} & {"rqvae", "famae"}


def test_a_spent_time_budget_stops_training_after_one_step():
    ids = fit(small(kind="rqvae", source="famae"), seconds=0)
    assert_valid(ids, planted()["warm"])
    assert [curves["step"] for curves in ids.statistics["curves"].values()] == [[1], [1]]


def test_timestamps_matter_only_with_the_time_loss():
    log = planted()["log"]
    stretched = replace(log, timestamps=log.timestamps**2)
    for weight in (0, 0.1):
        config = small(source="famae", time_loss_weight=weight)
        same = np.array_equal(
            fitted(config).tokenizer.mean, fit(config, log=stretched).tokenizer.mean
        )
        assert same == (weight == 0)


def test_field_values_that_no_warm_item_has_share_the_unknown_embedding():
    embed = fitted(small(source="famae")).tokenizer.field_embeddings.embed
    known, *unknown = embed(np.array([[0, 1], [0, 0], [0, 6], [0, 99], [0, -5]]))
    assert all(np.array_equal(unknown[0], other) for other in unknown)
    assert not np.array_equal(known, unknown[0])


def test_statistics_of_known_codes():
    statistics = code_statistics(np.array([[0, 0], [0, 1], [3, 0], [3, 1]]), (4, 3))
    assert statistics["codebook_use"] == [2 / 4, 2 / 3]
    assert statistics["perplexity"] == pytest.approx([2, 2])
    assert (statistics["collision_rate"], statistics["largest_prefix"]) == (0.5, 2)


@pytest.mark.parametrize(
    ("kind", "items", "sizes"),
    [
        ("kmeans", 12, (4, 4)),
        ("kmeans", 12_000, (256, 128)),
        ("kmeans", 1_000_000, (256, 128, 128)),
        ("rqvae", 12_000, (256, 256, 256)),
        ("rqvae", 5_000_000, (512, 512, 512)),
        ("gaoq", 9_500, (32, 16)),
        ("gaoq", 24_000, (32, 40)),
        ("gaoq", 151_000, (128, 63)),
    ],
)
def test_sizes_follow_the_catalogue(kind, items, sizes):
    assert prefix_sizes(TokenizerConfig(kind=kind), items) == sizes


@pytest.mark.parametrize(
    ("settings", "items", "sizes"),
    [
        ({"kind": "rqvae", "rqvae_levels": 2}, 12_000, (256, 256)),
        ({"kind": "gaoq", "gaoq_prefix_items": 2}, 9_500, (256, 19)),
        ({"kind": "gaoq", "gaoq_prefix_items": 2}, 24, (8, 2)),
        ({"kind": "gaoq", "gaoq_prefix_items": 1}, 12_000, (256, 256)),
        ({"kind": "gaoq", "gaoq_prefix_items": 1}, 24, (8, 8)),
        ({"kind": "gaoq", "gaoq_prefix_items": 50}, 151_000, (128, 24)),
    ],
)
def test_sizes_follow_the_settings(settings, items, sizes):
    assert prefix_sizes(TokenizerConfig(**settings), items) == sizes


def test_unusable_inputs_are_named():
    data = planted()
    with pytest.raises(InputError, match="room for 63 items"):
        fit(small(sizes=(1, 1)))
    with pytest.raises(InputError, match="No item"):
        fit(small(), warm=np.zeros(132, bool))
    with pytest.raises(InputError, match="NaN"):
        fit(small(), embeddings=data["embeddings"] * np.nan)
    with pytest.raises(InputError, match="two events"):
        fit(small(source="famae"), log=data["log"].keep(data["log"].positions == 0))
    with pytest.raises(ValidationError, match="two sizes"):
        TokenizerConfig(kind="gaoq", sizes=(32, 40, 19))


def test_a_tokenizer_from_another_release_or_with_arrays_missing_is_refused():
    arrays = fitted(small()).tokenizer.arrays()
    with pytest.raises(BundleError, match="unknown to this release"):
        load_tokenizer("lattice", arrays)
    with pytest.raises(BundleError, match="format 2"):
        load_tokenizer("kmeans", arrays | {"format": np.array([2])})
    with pytest.raises(BundleError, match="clusters"):
        load_tokenizer("gaoq", arrays)
