"""The queue in front of the ranker, with a stand-in ranker whose pace the test sets."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tigon_models.query import Query, Recommendation
from tigon_service.errors import ClientGone, Overloaded
from tigon_service.monitoring.metrics import Metrics
from tigon_service.serving.batcher import Batcher
from tigon_service.serving.questions import Question

LARGE_BEAM = 1000


class Rig:
    """Records each batch."""

    def __init__(self):
        self.is_slow = False
        self.batches, self.on_loop = [], []
        self.entered, self.gate = threading.Event(), threading.Event()
        self.gate.set()
        executor = ThreadPoolExecutor(1)
        self.batcher = Batcher(lambda: self, Metrics(), executor, batch_size=4, queue_size=6)

    def recommend_many(self, queries, timings):
        names = [query.item_ids[0] for query in queries]
        self.batches.append("".join(names))
        self.on_loop.append(threading.current_thread() is threading.main_thread())
        self.entered.set()
        assert self.gate.wait(30)
        if "!" in names:
            raise ZeroDivisionError
        return [Recommendation([], name) for name in names]

    def submit(self, names, beam=None, gone=None):
        queries = [Query(item_ids=[name], timestamps=[0], beam=beam) for name in names]
        return self.batcher.submit(list(map(Question, queries)), (gone or asyncio.Event()).wait)

    async def block(self):
        """Keep the ranker busy in its thread until the gate is set."""
        self.gate.clear()
        self.entered.clear()
        blocker = self.submit("#", LARGE_BEAM)
        await asyncio.to_thread(self.entered.wait)
        return blocker


@pytest.fixture
def run():
    return lambda scenario: asyncio.run(asyncio.wait_for(scenario(Rig()), 30))


def test_a_lone_request_waits_for_no_timer_and_no_thread(run):
    async def scenario(rig):
        answer = rig.submit("a")
        await asyncio.sleep(0)
        assert answer.done()

    run(scenario)


def test_requests_that_arrive_together_share_batches(run):
    async def scenario(rig):
        answers = await asyncio.gather(*map(rig.submit, "abcdef"))
        assert [answer.model_version for (answer,) in answers] == list("abcdef")
        assert rig.batches == ["abcd", "ef"]

    run(scenario)


def test_a_large_question_goes_alone_to_the_thread_and_so_do_a_slow_models_batches(run):
    async def scenario(rig):
        await asyncio.gather(rig.submit("ab"), rig.submit("XY", LARGE_BEAM), rig.submit("c"))
        rig.is_slow = True
        await rig.submit("de")
        assert rig.batches == ["ab", "X", "c", "Y", "de"]
        assert rig.on_loop == [True, False, True, False, False]

    run(scenario)


def test_a_long_batch_request_takes_turns_with_others(run):
    async def scenario(rig):
        long, _ = await asyncio.gather(rig.submit("abcdefghij"), rig.submit("X"))
        assert [answer.model_version for answer in long] == list("abcdefghij")
        assert rig.batches == ["abcd", "Xefg", "hij"]

    run(scenario)


def test_a_full_queue_refuses_at_once_and_recovers(run):
    async def scenario(rig):
        waiting = [await rig.block(), *map(rig.submit, "abcdef")]
        with pytest.raises(Overloaded):
            rig.submit("g")
        rig.gate.set()
        await asyncio.gather(*waiting)
        await rig.submit("h")
        assert rig.batches == ["#", "abcd", "ef", "h"]

    run(scenario)


def test_the_work_of_a_client_that_left_is_dropped(run):
    async def scenario(rig):
        blocker, gone = await rig.block(), asyncio.Event()
        abandoned, wanted = rig.submit("a", gone=gone), rig.submit("b")
        gone.set()
        with pytest.raises(ClientGone):
            await abandoned
        assert rig.batcher.depth == 1
        rig.gate.set()
        await asyncio.gather(blocker, wanted)
        assert rig.batches == ["#", "b"]

    run(scenario)


def test_a_crash_in_the_ranker_fails_one_batch_only(run):
    async def scenario(rig):
        crashed, spared = rig.submit("!bcdef"), rig.submit("g")
        with pytest.raises(ZeroDivisionError):
            await crashed
        await spared
        assert rig.batches == ["!bcd", "g"]

    run(scenario)


def test_a_request_that_takes_several_turns_of_the_loop_waits_for_one_batch_only(run):
    async def after_turns(rig):
        for _ in range(6):
            await asyncio.sleep(0)
        await rig.submit("x")

    async def scenario(rig):
        await asyncio.gather(rig.submit("abcdefghijklmnop"), after_turns(rig))
        assert "x" in rig.batches[1] + rig.batches[2]

    run(scenario)
