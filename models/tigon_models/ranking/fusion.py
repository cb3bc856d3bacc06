"""The hybrid mode's score."""

from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Fusion:
    generator_weight: float = 0.6
    cold_offset: float = 0.0

    def warm_scores(self, logits: Floats, log_probabilities: Floats) -> Floats:
        return logits + np.float32(self.generator_weight) * log_probabilities

    def cold_scores(
        self, logits: Floats, warm_logits: Floats, warm_scores: Floats, cold_count: int
    ) -> Floats:
        shift = float((warm_scores - warm_logits).mean()) if len(warm_logits) else 0.0
        return logits + np.float32(shift + self.cold_offset)
