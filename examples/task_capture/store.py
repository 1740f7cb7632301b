"""The record of messages and tasks, in SQLite. The CSV file and the chart are drawn from it."""

import sqlite3
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from .slack import Message

# "unclear" is a message that the model took for a task and then failed to register. A person should look at it.
Outcome = Literal["task", "no task", "unclear"]

_TABLES = """
CREATE TABLE IF NOT EXISTS messages (id TEXT PRIMARY KEY, channel, author, sent, text, outcome);
CREATE INDEX IF NOT EXISTS by_outcome ON messages (outcome);
CREATE TABLE IF NOT EXISTS tasks (message REFERENCES messages, task, start_date, end_date, PRIMARY KEY (message, task));
"""


class Task(NamedTuple):
    task: str
    start: date
    end: date | None
    message: Message


class Store:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def receive(self, messages: Iterable[Message]) -> None:
        """Queue messages. One that was received before is ignored."""
        rows = ((each.id, each.channel, each.author, each.sent.isoformat(), each.text) for each in messages)
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, NULL)", rows)

    def messages(self, outcome: Outcome | None) -> list[Message]:
        """Return the messages with an outcome, or for None those that are still waiting."""
        return [_message(row) for row in self._database.execute("SELECT * FROM messages WHERE outcome IS ?", [outcome])]

    def waiting(self, message_id: str) -> Message | None:
        row = self._database.execute("SELECT * FROM messages WHERE id = ? AND outcome IS NULL", [message_id]).fetchone()
        return _message(row) if row else None

    def begin(self, message: Message) -> None:
        """Drop what an interrupted attempt registered: the next may word the same task differently."""
        with self._database:
            self._database.execute("DELETE FROM tasks WHERE message = ?", [message.id])

    def register(self, task: Task) -> None:
        row = task.message.id, task.task, task.start.isoformat(), task.end and task.end.isoformat()
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?)", row)

    def finish(self, message: Message, otherwise: Outcome) -> Outcome:
        """Record the outcome: "task" if one was registered, or else the one given."""
        has_task = self._database.execute("SELECT 1 FROM tasks WHERE message = ?", [message.id]).fetchone()
        outcome: Outcome = "task" if has_task else otherwise
        with self._database:
            self._database.execute("UPDATE messages SET outcome = ? WHERE id = ?", [outcome, message.id])
        return outcome

    def tasks(self) -> list[Task]:
        rows = self._database.execute(
            "SELECT task, start_date, end_date, messages.* FROM tasks JOIN messages ON message = id"
            " ORDER BY start_date, id"
        )
        return [
            Task(task, date.fromisoformat(start), end and date.fromisoformat(end), _message(row))
            for task, start, end, *row in rows
        ]


def _message(row: Iterable[str]) -> Message:
    message_id, channel, author, sent, text, _ = row
    return Message(message_id, channel, author, date.fromisoformat(sent), text)
