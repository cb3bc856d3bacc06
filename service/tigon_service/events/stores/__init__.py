"""Where events are kept: a history for each user, and a stream for the counts."""
