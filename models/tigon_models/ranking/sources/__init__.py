"""The second stage: candidate sources. Each adds eligible rows to a batch's tables."""
