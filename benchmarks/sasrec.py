"""Trains RecTools' SASRec for a fixed CPU time on one thread, and prints its test Recall@10.

RecTools needs older libraries than Tigon does, so run this file in an environment of its own:
pip install "rectools[torch]". The split is Tigon's leave-one-out, with seen items removed.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
import pytorch_lightning as lightning
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class StopOnTime(lightning.Callback):
    def __init__(self, seconds: float) -> None:
        self._end = time.process_time() + seconds

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        trainer.should_stop = time.process_time() >= self._end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    torch.set_num_threads(1)
    lightning.seed_everything(0, verbose=False)

    log = pd.read_csv(options.events, dtype={"user_id": str, "item_id": str})
    log = log.sort_values(["user_id", "timestamp"], kind="stable")
    # RecTools orders by time alone, so ties get distinct times in the file's order.
    log["datetime"] = pd.to_datetime(log.groupby("user_id").cumcount(), unit="s")
    log["weight"] = 1.0
    from_end = log.groupby("user_id").cumcount(ascending=False)

    stop = StopOnTime(60 * options.minutes)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    model = SASRecModel(
        n_blocks=2,
        n_heads=2,
        n_factors=64,
        dropout_rate=0.3,
        session_max_len=20,
        loss="sampled_softmax",
        n_negatives=256,
        batch_size=128,
        lr=1e-3,
        get_trainer_func=lambda **_: lightning.Trainer(
            accelerator="cpu", max_epochs=-1, callbacks=[stop], enable_checkpointing=False, **quiet
        ),
    )
    model.fit(Dataset.construct(log[from_end >= 2]))
    targets = log[from_end == 0]
    known = Dataset.construct(log[from_end >= 1])
    lists = model.recommend(targets["user_id"], known, k=10, filter_viewed=True)
    hits = len(lists.merge(targets, on=["user_id", "item_id"]))
    epochs = model.fit_trainer.global_step / model.fit_trainer.num_training_batches
    print(json.dumps({"recall": hits / len(targets), "epochs": epochs}))


if __name__ == "__main__":
    main()
