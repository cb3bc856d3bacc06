"""How many cores a run may use."""

import math
import os
import sys
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
# The quota and its period, in versions 2 and 1 of control groups.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores() -> int:
    """A container sees all of its host's cores, but is throttled beyond its quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        if all((CGROUP / name).is_file() for name in names):
            quota, period = " ".join((CGROUP / name).read_text() for name in names).split()
            if quota.isdigit():
                return min(cores, max(math.floor(int(quota) / int(period)), 1))
    return cores
