"""The residual-quantized autoencoder that TIGER and LIGER take their codes from."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tigon_models.arrays import Floats
from tigon_models.semantic_ids.quantizers import ResidualQuantizer
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.runtime.precision import autocast
from tigon_offline.tokenizers.steps import Budget, Curves, optimise, seeded

DECAY = 0.95
DEAD_SHARE = 0.1  # a code is dead below this share of an even use


class Codebook(nn.Module):
    """Codewords that are moving averages of the vectors they were chosen for."""

    codewords: Tensor
    shares: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        # Every code starts dead, so the first batch supplies the first codewords.
        self.register_buffer("codewords", torch.zeros(size, width))
        self.register_buffer("shares", torch.zeros(size))

    @torch.no_grad()
    def forward(self, vectors: Tensor) -> Tensor:
        """Return the nearest codewords, and learn from the batch: [n, width] -> [n, width]."""
        self._restart_dead(vectors)
        codes = torch.cdist(vectors, self.codewords).argmin(dim=1)
        chosen = self.codewords[codes]
        weights = F.one_hot(codes, len(self.shares)).to(vectors.dtype) * (1 - DECAY) / len(vectors)
        sums = DECAY * self.shares[:, None] * self.codewords + weights.T @ vectors
        self.shares = DECAY * self.shares + weights.sum(dim=0)
        self.codewords = sums / self.shares[:, None]
        return chosen

    def _restart_dead(self, vectors: Tensor) -> None:
        size = len(self.shares)
        dead = self.shares < DEAD_SHARE / size
        donors = torch.randperm(max(size, len(vectors)), device=vectors.device)[:size]
        self.codewords = torch.where(dead[:, None], vectors[donors % len(vectors)], self.codewords)
        # A short grace: a restarted code that nobody chooses soon moves again.
        self.shares = torch.where(dead, 2 * DEAD_SHARE / size, self.shares)


class RQVAE(nn.Module):
    def __init__(self, width: int, sizes: tuple[int, ...], config: TokenizerConfig) -> None:
        super().__init__()
        widths = [width, *config.rqvae_hidden, config.rqvae_width]
        self.encoder, self.decoder = _mlp(widths), _mlp(widths[::-1])
        self.codebooks = nn.ModuleList(Codebook(size, config.rqvae_width) for size in sizes)
        self.commitment_weight = config.commitment_weight

    def forward(self, vectors: Tensor) -> dict[str, Tensor]:
        with autocast(vectors.device):
            latents = self.encoder(vectors).float()
        residuals, commitment = latents, latents.new_zeros(())
        for codebook in self.codebooks:
            residuals = residuals - codebook(residuals)
            commitment = commitment + residuals.square().mean()
        with autocast(vectors.device):
            # Straight through: the codewords' sum, with the latents' gradient.
            decoded = self.decoder(latents - residuals.detach()).float()
        reconstruction = F.mse_loss(decoded, vectors)
        loss = reconstruction + self.commitment_weight * commitment
        return {"loss": loss, "reconstruction": reconstruction, "commitment": commitment}

    def quantizer(self) -> ResidualQuantizer:
        """Return the encoder and the codebooks, as NumPy arrays."""
        layers = [layer for layer in self.encoder if isinstance(layer, nn.Linear)]
        return ResidualQuantizer(
            tuple(book.get_buffer("codewords").numpy(force=True) for book in self.codebooks),
            tuple(layer.weight.T.contiguous().numpy(force=True) for layer in layers),
            tuple(layer.bias.numpy(force=True) for layer in layers),
        )


def _mlp(widths: list[int]) -> nn.Sequential:
    layers = [module for pair in pairwise(widths) for module in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def fit_rqvae(
    vectors: Floats,
    sizes: tuple[int, ...],
    config: TokenizerConfig,
    rng: np.random.Generator,
    device: torch.device,
    budget: Budget,
) -> tuple[ResidualQuantizer, Curves]:
    """Train on standardised vectors: [items, width]."""
    batch_size = min(config.rqvae_batch_size, len(vectors))
    steps = config.rqvae_steps or min(200 * len(vectors) // batch_size, 5000)
    with seeded(rng, device):
        model = RQVAE(vectors.shape[1], sizes, config).to(device)

        def next_losses() -> dict[str, Tensor]:
            batch = vectors[rng.choice(len(vectors), batch_size, replace=False)]
            return dict(model(torch.from_numpy(batch).to(device, non_blocking=True)))

        curves = optimise(
            model, next_losses, steps=steps, rate=1e-3, weight_decay=0.1, budget=budget
        )
    return model.quantizer(), curves
