"""A request's eligible rows, against a mask of its own."""

import numpy as np
import pytest

from tigon_models.search.eligible import Eligible

ROWS, WARM = 200, 150


@pytest.mark.parametrize("seed", range(20))
def test_any_narrowing_matches_a_mask(seed):
    rng = np.random.default_rng(seed)
    shared = rng.random(ROWS) < 0.9
    shared.flags.writeable = False
    eligible, mask = Eligible(shared, WARM), shared.copy()
    for step in rng.choice(["exclude", "exclude", "keep_only", "keep", "exclude_cold"], 4):
        rows = rng.integers(-1, ROWS + 2, size=rng.choice([0, 30, 400]))
        named = np.isin(np.arange(ROWS), rows)
        arguments = {"keep": [named], "exclude_cold": []}.get(step, [rows])
        getattr(eligible, step)(*arguments)
        mask &= {"exclude": ~named, "exclude_cold": np.arange(ROWS) < WARM}.get(step, named)

        assert eligible[np.arange(-1, ROWS + 1)].tolist() == [False, *mask, False]
        assert eligible.mask().tolist() == mask.tolist()
        assert eligible.rows().tolist() == np.flatnonzero(mask).tolist()
        assert (eligible.warm, eligible.cold) == (mask[:WARM].sum(), mask[WARM:].sum())
        assert (
            eligible.newest(5).tolist() == (np.flatnonzero(mask[WARM:]) + WARM)[::-1][:5].tolist()
        )
