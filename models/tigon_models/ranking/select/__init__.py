"""The last stage: a list from scored candidates, under the shop's rules."""
