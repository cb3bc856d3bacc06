"""The page at /dashboard: live figures and a playground, as plain files with no build step."""
