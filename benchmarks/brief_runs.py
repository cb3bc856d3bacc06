"""Gives each of the papers' recipes a few minutes at the small size. Run it on an idle machine."""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.accuracy import KEPT, evaluation_set_of, scores
from benchmarks.runs import print_table, train_once
from tigon_offline.config.recipes import SMALL_SIZES
from tigon_offline.evaluation.baselines import baseline_lists
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.metrics import recall, target_ranks
from tigon_offline.evaluation.serving import served_lists


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events and items")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--only", nargs="+", choices=list(SMALL_SIZES), default=list(SMALL_SIZES))
    parser.add_argument("--max-minutes", type=float, default=3)
    parser.add_argument("--targets", type=int, default=3000)
    options = parser.parse_args()
    shape = "--size=small", f"--max-minutes={options.max_minutes}", "--split=leave-one-out"
    rows = []
    for recipe in options.only:
        run = train_once(options.log, options.work / recipe, f"--recipe={recipe}", *shape)
        tested = evaluation_set_of(run).sample(options.targets)
        cases = tested.cases
        lists = list(served_lists(tested.ranker, KEPT.queries(cases)))
        popular = baseline_lists(
            "most popular", tested.training_log, cases, k=K, exclude_seen=False
        )
        ours, theirs = (target_ranks(each, cases.target_ids) for each in (lists, popular))
        ratio = recall(ours, K).mean() / recall(theirs, K).mean()
        ((_, commonest),) = Counter(map(frozenset, lists)).most_common(1)
        figures = scores(ours), scores(theirs), f"{ratio:.2f}x", f"{commonest / len(lists):.1%}"
        rows.append([recipe, f"{run.seconds:.0f}", *figures])
    header = ["Recall@10 / NDCG@10", "Most popular", "Ratio", "Users with the commonest ten items"]
    print_table(["Recipe", "Seconds", *header], rows)


if __name__ == "__main__":
    main()
