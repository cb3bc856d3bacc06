"""TA-FAMAE's examples, its objective, and what it learns."""

import numpy as np
import polars as pl
import pytest
import torch
import torch.nn.functional as F

from tigon_models.arrays import unit_rows
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.famae import FAMAE, draw_masks, fit_famae, iter_windows
from tigon_offline.tokenizers.steps import Budget


def make_log(items, timestamps):
    offsets = np.cumsum([0, *map(len, items)])
    users = pl.Series(map(str, range(len(items))))
    return Log(users, offsets, np.concatenate(items), np.concatenate(timestamps))


def make_model(**settings):
    torch.manual_seed(0)
    return FAMAE([20, 3], 0.0, TokenizerConfig(famae_width=8, **settings)).eval()


def test_a_pass_holds_each_event_with_a_past_once_and_never_mixes_users():
    log = make_log([[1, 2, 3, 4], [5], [6, 7]], [[0, 10, 10, 100], [3], [50, 55]])
    batches = iter_windows(log, 2, 2, np.random.default_rng(0))
    seen = {
        tuple(items[~padding]): round(float(np.expm1(gap)))
        for batch in (next(batches), next(batches))
        for items, padding, gap in zip(batch.items, batch.padding, batch.log_gaps, strict=True)
    }
    assert seen == {(2, 1): 10, (3, 2, 1): 0, (4, 3, 2): 90, (7, 6): 5}


def test_the_number_of_masked_fields_is_uniform_and_no_field_is_favoured():
    masks = draw_masks(20_000, 4, np.random.default_rng(0))
    counts = np.bincount(masks.sum(axis=1)) / len(masks)
    assert counts == pytest.approx([0, 0.25, 0.25, 0.25, 0.25], abs=0.01)
    assert masks.mean(axis=0) == pytest.approx([0.625] * 4, abs=0.015)


def test_the_field_loss_is_a_cosine_softmax_with_the_fields_own_temperature():
    model, states, answers = make_model(), torch.randn(3, 8), torch.tensor([2, 0, 2])
    model.log_scales.data = torch.tensor([7.0, 3.0]).log()
    cosines = F.cosine_similarity(states[:, None], model.tables[1][:3], dim=2)
    expected = -(3 * cosines).log_softmax(dim=1)[range(3), answers].sum()
    torch.testing.assert_close(model.field_loss(1, states, answers), expected)


def test_a_sampled_softmax_touches_only_the_answers_and_the_negatives():
    model = make_model(famae_negatives=4)
    answers = torch.tensor([19, 7])
    assert model.field_loss(0, model.tables[0][answers].detach(), answers) < 0.5
    model.field_loss(0, torch.randn(2, 8), answers).backward()
    sampled = model.tables[0].grad.any(dim=1)
    assert sampled[answers].all() and 4 <= sampled.sum() <= 6


def test_padding_does_not_change_the_state():
    model, values = make_model(), torch.randint(3, (1, 5, 2))
    padding = torch.arange(5)[None] >= 3
    padded, cut = model.encode(values, padding), model.encode(values[:, :3], padding[:, :3])
    torch.testing.assert_close(padded, cut)


def test_the_encoder_never_sees_a_masked_value(monkeypatch):
    model, shown = make_model(), []
    monkeypatch.setattr(model, "encode", lambda values, _: shown.append(values) or torch.ones(1, 8))
    values, masks = torch.tensor([[[11, 2], [5, 1]]]), torch.tensor([[True, False]])
    losses = model(values, torch.zeros(1, 2, dtype=torch.bool), masks, torch.tensor([4.0]))
    assert shown[0].tolist() == [[[-2, 2], [5, 1]]]
    torch.testing.assert_close(losses["loss"], losses["features"] + 0.1 * losses["time"])


def test_items_bought_together_end_up_close_and_gaps_are_learned():
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 4
    items = [4 * rng.integers(6, size=3) + group for group in groups]
    log = make_log(items, [np.arange(3) * 3**group for group in groups])
    config = TokenizerConfig(famae_steps=120, famae_width=32, famae_layers=1, famae_batch_size=64)
    no_fields, budget = np.zeros((24, 0), np.int64), Budget(None, lambda fraction: None)
    embeddings, _, curves = fit_famae(log, no_fields, (), config, rng, torch.device("cpu"), budget)
    cosines = unit_rows(embeddings) @ unit_rows(embeddings).T - 2 * np.eye(24)
    assert np.array_equal(cosines.argmax(axis=1) % 4, np.arange(24) % 4)
    assert np.mean(curves["time"][-10:]) < curves["time"][0] / 3
