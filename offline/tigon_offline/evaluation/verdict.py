"""The sentence that opens an evaluation."""

from collections.abc import Mapping

from tigon_models.arrays import Ints
from tigon_offline.evaluation.intervals import Values, paired_bootstrap
from tigon_offline.evaluation.replay.scores import NDCG, VisitScores
from tigon_offline.evaluation.scores import MODEL, OTHER


def opening_sentence(setting: str, ndcg: Mapping[str, Values], users: Ints, other: str) -> str:
    """Say who wins. `ndcg` has each system's NDCG@10 for the same targets.

    `setting` says how the lists were asked for, and `other` names the other model, if any.
    """
    baselines = [name for name in ndcg if name not in (MODEL, OTHER)]
    clauses = []
    if OTHER in ndcg:
        clauses.append(_clause(ndcg[MODEL], ndcg[OTHER], users, other, ""))
    if baselines:
        best = max(baselines, key=lambda name: ndcg[name].mean())
        clauses.append(_clause(ndcg[MODEL], ndcg[best], users, "counting", f" for {best}"))
    if not clauses:
        clauses = [f"the model has NDCG@10 {ndcg[MODEL].mean():.4f}, with nothing to compare it to"]
    text = ", and ".join(clauses)
    return f"{text[0].upper()}{text[1:]}, {setting}."


def replay_verdict(scores: VisitScores, other: str) -> str:
    ndcg = {system: values[NDCG] for system, values in scores.values.items()}
    setting = f"on {len(scores.visits):,} later visits replayed with live counts"
    return opening_sentence(setting, ndcg, scores.users, other)


def _clause(own: Values, theirs: Values, users: Ints, rival: str, detail: str) -> str:
    gain, mine, other = paired_bootstrap(own, theirs, users), own.mean(), theirs.mean()
    # A bootstrap of a few users can't show how much users differ. The sign test needs as many.
    is_enough = len(set(users[own != theirs].tolist())) >= 6
    if is_enough and gain.high < 0:
        return f"{rival} wins against the model (NDCG@10 {other:.4f}{detail} against {mine:.4f})"
    figures = f"(NDCG@10 {mine:.4f} against {other:.4f}{detail})"
    if is_enough and gain.low > 0:
        return f"the model wins against {rival} {figures}"
    return f"the gap between the model and {rival} is within chance {figures}"
