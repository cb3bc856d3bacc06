"""What the report's terms mean, for a reader who hasn't read the papers."""

import re

# Each term, the pattern that finds it in a report, and its meaning.
_TERMS = (
    ("Target", "target", "An item that a user really came to next, and that a list should hold."),
    ("Visit", "visit", "All that a user did at one moment: a basket, or one click."),
    (
        "Recall@10",
        "recall",
        "The share of the targets that are among a list's first ten items. Higher is better.",
    ),
    (
        "NDCG@10",
        "ndcg",
        "Like recall, but a hit counts for more the nearer it is to the top: 1 in first place, "
        "0.63 in second, 0.29 in tenth. A perfect list scores 1.",
    ),
    ("Precision@10", "precision", "The share of a list's ten places that hold a target."),
    (
        "95% interval",
        "interval",
        "The range in brackets. With other users of the same kind, the figure would very likely "
        "lie within it.",
    ),
    ("now", "`now`", "The time at which a list is shown. The model is told it, or not."),
    (
        "Baseline",
        "baseline|best count|most popular",
        "A list made by counting, with no model. A model is worth having where it beats them all.",
    ),
    (
        "Most popular, recently popular, trending",
        "most popular|recently popular|trending",
        "Baselines that list the items with most events: ever, lately, or with older events "
        "halving in weight in the time given.",
    ),
    ("Co-occurrence", "co-occurrence", "A baseline: what other users had along with these items."),
    ("Buy again", "buy again", "Baselines that list the user's own earlier items."),
    (
        "Replay",
        "replay",
        "A walk through the events after training, in time order. Each visit is predicted from "
        "earlier events alone.",
    ),
    (
        "Live and frozen counts",
        "(live|frozen) counts",
        "Live counts follow new events, as in a service that is sent them. Frozen counts stop "
        "where training did.",
    ),
    (
        "Seen items",
        "seen items",
        "Items already in the user's history. They are removed from the lists, or kept in them.",
    ),
    (
        "Warm, cold, new, unknown",
        r"\b(warm|cold)\b",
        "The model trained on a warm item. A cold item had too few events, and a new one came "
        "later, so it knows them by their text alone. It can't list an unknown item.",
    ),
    ("Gap", r"\bgap\b", "The time between a user's last event and the next."),
    ("Coverage", "coverage", "The share of the catalogue that appears in any of the lists."),
    ("Dead stock", "dead stock", "The share of a list's items that have had no event for long."),
    (
        "Mode",
        r"\bmode\b",
        "How a list is made. `generative` writes semantic IDs, `dense` takes the items nearest to "
        "the history, `liger` sorts the generated and the cold items by nearness, and `hybrid` "
        "weighs all of these with the counts.",
    ),
    (
        "Semantic ID, code, prefix",
        "semantic id|codebook|prefix",
        "An item's semantic ID is a few numbers, its codes, one for each level. Similar items "
        "share their first codes, the prefix.",
    ),
    ("Beam, K", r"\bbeam\b", "The K likeliest semantic IDs, which the model keeps as it writes."),
    (
        "Head",
        r"\bhead\b",
        "An output of the network. The SID head, or generator, writes semantic IDs; the dense "
        "head scores every item by nearness.",
    ),
    (
        "Trie, softmax",
        r"\btrie\b|softmax",
        "The trie is the tree of the semantic IDs that may be written. The softmax shares out "
        "probability among the next codes.",
    ),
    (
        "Codebook, collision, perplexity",
        "codebook",
        "A codebook is one level's codes. Items collide if only an added last code tells them "
        "apart. Perplexity is how many codes are in use, were they used evenly.",
    ),
    (
        "Tokenizer",
        "tokenizer",
        "What gives each item its semantic ID. RQ-VAE and FAMAE are two ways to learn one.",
    ),
    (
        "Step, loss, validation",
        "training",
        "A step is one update of the model. Loss is its error on what it trains on, and should "
        "fall. Validation is its score on events kept from it, and should rise.",
    ),
)


def terms_in(text: str) -> dict[str, str]:
    """Return the meaning of each term that `text` uses."""
    return {term: meaning for term, used, meaning in _TERMS if re.search(used, text, re.IGNORECASE)}
