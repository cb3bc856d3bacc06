import os
import sys

import pytest

from tigon_service.priority import NICENESS, at_low_priority


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a priority")
def test_the_work_yields_and_its_caller_does_not():
    before = os.nice(0)
    assert at_low_priority(lambda: os.nice(0)) == min(before + NICENESS, 19)
    assert os.nice(0) == before


def test_its_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        at_low_priority(lambda: 1 / 0)
