"""The stages of answering, in order: history, candidates, features, score, select."""
