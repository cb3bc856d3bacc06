"""Forecasts of a stage's time, and what `--max-minutes` does about text. The clock is simulated."""

import time
from types import SimpleNamespace

import pytest

import tigon
from tests.offline.features.test_text_encoders import write_encoder
from tests.support.planted import FEW_STEPS, TINY, open_ranker, recipe_settings, train_tiny
from tigon_models.text.encoders import OnnxEncoder
from tigon_offline.config.recipes import build_config
from tigon_offline.features import text
from tigon_offline.runtime import time_budget
from tigon_offline.runtime.progress import Reporter
from tigon_offline.training.forecast import with_size_advice
from tigon_offline.training.trainer import Trainer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(time_budget, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("settings", "device", "said"),
    [
        ({"recipe": "liger"}, "cpu", "about 3 days. The paper's size"),
        ({"recipe": "resid", "max_minutes": 5}, "cpu", "`--size small`"),
        ({"recipe": "liger"}, "cuda", None),
        ({"recipe": "liger", "size": "small"}, "cpu", None),
        ({}, "cpu", None),
    ],
)
def test_the_papers_size_on_a_cpu_says_once_what_is_left(clock, capsys, settings, device, said):
    advance = with_size_advice(lambda *_: None, build_config(settings), device, Reporter())
    for step in range(100_000, 100_010):  # a run that resumes halfway
        clock.now += 2.6
        advance(step / 200_000)
    lines = capsys.readouterr().err.splitlines()
    assert [said in line and "--size small" in line for line in lines] == [True] * bool(said)


def test_a_stage_is_stopped_only_if_its_pace_would_overrun(clock):
    def work(seconds):
        advance = time_budget.within(seconds, lambda *_: None)
        for piece in range(1, 101):
            clock.now += 1
            advance(piece / 100)

    work(101)
    started = clock.now
    with pytest.raises(time_budget.OutOfTime) as late:
        work(99)
    assert late.value.seconds == pytest.approx(100)
    assert clock.now - started < 10


def test_a_recipe_that_reads_no_text_needs_no_encoder(stories, tmp_path):
    settings = recipe_settings("chronosid") | FEW_STEPS | {"text.encoder": str(tmp_path / "absent")}
    train_tiny(stories.events, stories.items, tmp_path, settings)
    assert open_ranker(tmp_path).bundle.manifest.embedding.kind == "none"


def test_text_too_slow_to_embed_is_hashed_aloud_and_stays_so_when_resumed(
    stories, tmp_path, monkeypatch, clock, capsys
):
    write_encoder(tmp_path / "encoder")
    encode = OnnxEncoder.encode

    def slowly(self, texts):
        clock.now += 10
        return encode(self, texts)

    def train(**options):
        settings = TINY | FEW_STEPS | {"text.encoder": str(tmp_path / "encoder")}
        out = tmp_path / "model"
        tigon.train(
            stories.events, stories.items, out=out, settings=settings, max_minutes=2, **options
        )
        return open_ranker(out).bundle.manifest.embedding.kind

    monkeypatch.setenv("TIGON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(text, "TEXTS_PER_BLOCK", 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(OnnxEncoder, "encode", slowly)
        patch.setattr(Trainer, "run", lambda *_: 1 / 0)
        train()
    assert "has hashed text instead of" in capsys.readouterr().err
    assert train(resume=True) == "hashed"
