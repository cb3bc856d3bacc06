"""The dense head's cross-entropy, which is most of a training step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tigon_models.networks.base import MASKED


class _CrossEntropy(torch.autograd.Function):
    """Takes both gradients at once, so that the logits exist once and in one precision."""

    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        items: Tensor,
        bias: Tensor,
        targets: tuple[Tensor, Tensor],
        weights: Tensor,
        banned: tuple[Tensor, Tensor] | None,
    ) -> Tensor:
        logits = torch.addmm(bias, queries, items.T)
        if banned is not None:
            logits[banned] = MASKED
        with torch.autocast(logits.device.type, enabled=False):
            errors = logits.softmax(dim=1)
            likelihoods = errors[targets].float()
            totals = weights.new_zeros(len(queries)).index_add_(0, targets[0], weights)
            shares = weights / totals[targets[0]].clamp(min=1e-30)
            errors.index_put_(targets, -shares.to(errors.dtype), accumulate=True)
            weighted = (queries * totals[:, None]).to(errors.dtype)
            toward_items = (errors @ items.to(errors.dtype)).float() * totals[:, None]
            context.save_for_backward(toward_items, (weighted.T @ errors).T.float())
            return -likelihoods.clamp(min=1e-30).log() @ weights

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer for gradient in context.saved_tensors), None, None, None, None


def cross_entropy(
    queries: Tensor,
    items: Tensor,
    bias: Tensor,
    targets: tuple[Tensor, Tensor],
    weights: Tensor,
    banned: tuple[Tensor, Tensor] | None,
) -> Tensor:
    """Return the weighted sum of -log softmax(queries @ items.T + bias)[target].

    `targets` lists (query, item) pairs, any number for a query, and `banned` those that the
    softmax leaves out.
    """
    apply: Callable[..., Tensor] = _CrossEntropy.apply
    return apply(queries, items, bias, targets, weights, banned)
