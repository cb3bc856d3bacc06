"""Scores a model, and simple baselines, on events that it did not train on."""
