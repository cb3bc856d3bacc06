"""Replay: visits in time order, each predicted from strictly earlier events."""
