"""Our T5 against `transformers`', and the input that the papers describe."""

from dataclasses import replace

import pytest
import torch

from tests.support.random_networks import (
    CHRONOSID,
    FULL_T5,
    LIGER,
    SMALL,
    random_generator,
    random_histories,
)
from tests.support.reference_t5 import reference_t5, stack_modules
from tigon_models.networks.base import Histories
from tigon_models.networks.t5_training import WindowDropout

# Long enough for the farthest position bucket.
LONG = replace(SMALL, history=48)
FIRST_TOKENS = torch.tensor([1, 6, 10])  # after PAD: 5, 4 and 3 codes
EOS = 13

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def histories_for(network, lengths):
    return Histories(*map(torch.tensor, random_histories(network, lengths)))


def our_log_probabilities(network, encoded, targets):
    context, cache, steps = network.decoding_context(*encoded[1:]), [], []
    for level in range(targets.shape[1]):
        latest = targets[:, level - 1 : level] if level else None
        logits, cache = network.next_code_logits(context, cache, level, latest)
        steps.append(logits[:, 0])
    return steps


def assert_same_outputs(network, histories, codes, **reference_inputs):
    targets = torch.tensor(codes[[0, 11, 29]])
    encoded = network.encode(histories)
    theirs = reference_t5(network)(**reference_inputs, labels=targets + FIRST_TOKENS)
    present = encoded.memory_bias == 0
    torch.testing.assert_close(
        encoded.memory[present], theirs.encoder_last_hidden_state[present], atol=1e-4, rtol=1e-4
    )
    expected = theirs.logits.log_softmax(dim=-1)
    for level, ours in enumerate(our_log_probabilities(network, encoded, targets)):
        tokens = FIRST_TOKENS[level] + torch.arange(SMALL.code_sizes[level])
        torch.testing.assert_close(ours, expected[:, level, tokens], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("config", [LIGER, CHRONOSID, FULL_T5], ids=["liger", "chronosid", "full"])
def test_logits_equal_those_of_transformers(config):
    generator, codes = random_generator(config, LONG)
    histories = histories_for(generator.network, [48, 1, 7])
    states, bias = generator.network.embed(histories)
    mask = (bias == 0).long()
    assert_same_outputs(
        generator.network, histories, codes, inputs_embeds=states, attention_mask=mask
    )


def test_chronosid_reads_a_gap_token_then_three_codes_for_each_event():
    generator, codes = random_generator(CHRONOSID)
    histories = histories_for(generator.network, [6, 2, 5])
    gap_tokens = histories.gaps[:, :, None] + EOS + 1
    tokens = torch.cat([gap_tokens, histories.codes + FIRST_TOKENS], dim=2).flatten(1)
    assert generator.network.embed(histories)[0].shape[1] == tokens.shape[1] == 4 * 6
    mask = histories.segments.repeat_interleave(4, dim=1)
    assert_same_outputs(generator.network, histories, codes, input_ids=tokens, attention_mask=mask)


@pytest.mark.parametrize(("gap_tokens", "size"), [(False, 12 + 2), (True, 12 + 2 + 6)])
def test_the_vocabulary_is_pad_the_codes_eos_and_the_gap_tokens(gap_tokens, size):
    generator, _ = random_generator(replace(CHRONOSID, gap_tokens=gap_tokens))
    reference = reference_t5(generator.network).config
    assert (reference.vocab_size, reference.pad_token_id, reference.eos_token_id) == (size, 0, EOS)


def test_liger_sums_code_text_item_position_and_code_position():
    network = random_generator(LIGER)[0].network
    histories = histories_for(network, [4, 2])
    states = network.embed(histories)[0]
    event, position, level = 3, 1, 2  # the second history's second event
    parts = (
        network.tokens.weight[histories.codes[1, event, level] + FIRST_TOKENS[level]],
        histories.vectors[1, event],
        network.item_positions.weight[position],
        network.slot_positions[level],
    )
    torch.testing.assert_close(states[1, 3 * event + level], network.input_norm(sum(parts)))


def test_recency_counts_events_back_from_the_newest_in_a_history_of_any_length():
    network = random_generator(replace(CHRONOSID, gap_tokens=False, recency_input=True))[0].network
    histories = histories_for(network, [4, 2])
    added = network.embed(histories)[0] - network.tokens(histories.codes + FIRST_TOKENS).flatten(
        1, 2
    )
    expected = network.item_positions.weight[[3, 2, 1, 0]].repeat_interleave(3, dim=0)
    torch.testing.assert_close(added[0], expected)
    torch.testing.assert_close(added[1, 6:], expected[6:])


@pytest.mark.parametrize("config", [LIGER, CHRONOSID, FULL_T5], ids=["liger", "chronosid", "full"])
def test_the_training_path_has_the_loss_and_gradients_of_transformers(config):
    network = (built := random_generator(replace(config, dropout=0, input_dropout=0)))[0].network
    histories, targets = histories_for(network, [6, 1, 4]), torch.tensor(built[1][[0, 11, 29]])
    states, bias = network.embed(histories)
    reference = reference_t5(network)
    with torch.enable_grad():
        labels = targets + FIRST_TOKENS
        theirs = reference(inputs_embeds=states, attention_mask=(bias == 0).long(), labels=labels)
        theirs.loss.backward()
        encoded = network.train().encode(histories)
        ours = -network.log_likelihood(*encoded[1:], targets).sum() / targets.numel()
        ours.backward()
    torch.testing.assert_close(ours, theirs.loss)
    for name in ("encoder", "decoder"):
        for key, part in stack_modules(getattr(network, name)).items():
            expected = reference.get_submodule(f"{name}.{key}").weight.grad
            torch.testing.assert_close(part.weight.grad, expected, atol=1e-5, rtol=1e-3)


def test_training_in_bfloat16_has_nearly_the_same_gradients():
    generator, codes = random_generator(replace(LIGER, dropout=0, input_dropout=0))
    network, gradients = generator.network.train(), []
    for half in (False, True):
        with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16, enabled=half):
            encoded = network.encode(histories_for(network, [6, 1, 4]))
            loss = network.log_likelihood(*encoded[1:], torch.tensor(codes[:3])).sum()
        parts = torch.autograd.grad(loss, list(network.encoder.parameters()))
        gradients.append(torch.cat([part.flatten() for part in parts]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98


def test_dropout_keeps_the_mean_follows_the_seed_and_draws_a_new_mask_each_time():
    dropout, ones = WindowDropout(0.25), torch.ones(200, 500)
    torch.manual_seed(1)
    first, second = dropout(ones), dropout(ones)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert (first + second == 0).float().mean() == pytest.approx(0.25**2, abs=0.01)
    torch.manual_seed(1)
    assert torch.equal(dropout(ones), first)
    assert dropout.eval()(ones) is ones
