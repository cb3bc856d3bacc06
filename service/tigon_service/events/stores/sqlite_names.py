"""The one place in a SQLite store where users' IDs are written. Other tables hold their numbers.

`secure_delete` overwrites a deleted row. But SQLite moves rows when pages split or join, and leaves
copies in the pages' unused space. So `users` is only appended to or overwritten with as many bytes,
and its rows never move. A cleared row waits for another ID of its length.
"""

from sqlite3 import Connection

from tigon_service.events.stores.merges import user_digest

NOBODY = 0  # the number of a user whom the store doesn't know

_IN_USE = """
    SELECT 1 FROM owners WHERE owner = ?1
    UNION ALL SELECT 1 FROM shown WHERE owner = ?1
    UNION ALL SELECT 1 FROM merges WHERE visitor = ?1
    UNION ALL SELECT 1 FROM merges WHERE account = ?1
    UNION ALL SELECT 1 FROM participants WHERE owner = ?1
"""


class Names:
    """For one transaction."""

    def __init__(self, database: Connection) -> None:
        self._execute = database.execute
        self._numbers: dict[str, int] = {}

    def find(self, user_id: str) -> int:
        if (number := self._numbers.get(user_id)) is None:
            statement = "SELECT number FROM user_numbers WHERE digest = ?"
            (number,) = self._execute(statement, [user_digest(user_id)]).fetchone() or [NOBODY]
            self._numbers[user_id] = number
        return number

    def add(self, user_id: str) -> int:
        if number := self.find(user_id):
            return number
        name = user_id.encode()
        statement = "SELECT number FROM spare_numbers WHERE length = ?"
        if spare := self._execute(statement, [len(name)]).fetchone():
            (number,) = spare
            self._execute(
                "DELETE FROM spare_numbers WHERE (length, number) = (?, ?)", (len(name), number)
            )
            self._execute("UPDATE users SET name = ? WHERE number = ?", (name, number))
        else:
            number = self._execute("INSERT INTO users VALUES (NULL, ?)", [name]).lastrowid or NOBODY
        self._execute("INSERT INTO user_numbers VALUES (?, ?)", (user_digest(user_id), number))
        self._numbers[user_id] = number
        return number

    def name(self, number: int) -> str:
        (name,) = self._execute("SELECT name FROM users WHERE number = ?", [number]).fetchone()
        return str(name, "utf-8")

    def clear_if_unused(self, number: int) -> None:
        if number == NOBODY or self._execute(_IN_USE, [number]).fetchone():
            return
        user_id = self.name(number)
        statement = "DELETE FROM user_numbers WHERE (digest, number) = (?, ?)"
        if self._execute(statement, (user_digest(user_id), number)).rowcount:
            length = len(user_id.encode())
            self._execute("UPDATE users SET name = ? WHERE number = ?", (bytes(length), number))
            self._execute("INSERT INTO spare_numbers VALUES (?, ?)", (length, number))
            self._numbers[user_id] = NOBODY
