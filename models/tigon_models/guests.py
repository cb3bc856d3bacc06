"""The user IDs that clients and exports write when there is no user."""

# "0" is missing because it is also the first of numbered users.
PLACEHOLDER_USERS = frozenset(
    {
        *("", "-", "-1", "?", r"\n", "n/a", "#n/a", "<na>", "nan", "nil", "<nil>", "none", "null"),
        *("(null)", "(none)", "(not set)", "undefined", "[object object]", "false", "unknown"),
        *("guest", "guest user", "anon", "anonymous", "anonymous user", "anonymoususer"),
        *("not logged in", "00000000-0000-0000-0000-000000000000"),
    }
)


def is_guest(user_id: str | None) -> bool:
    """Whether this ID stands for no user. Taken as an ID, it would make all guests one user."""
    return user_id is None or user_id.strip().lower() in PLACEHOLDER_USERS
