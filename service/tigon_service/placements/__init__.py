"""The rules and campaigns that a shop stores for each place where it shows a list."""
