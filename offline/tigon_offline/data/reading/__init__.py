"""From files as people export them to a `Dataset`, with a report of what was understood."""
