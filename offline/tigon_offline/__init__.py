"""From a log to a bundle: reading, tokenizing, training, evaluation and export."""

import os

# OpenMP's threads spin while they wait for each other, which starves one that shares its core with
# another program. PyTorch reads this when it is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
