"""Tool vectors on disk, keyed by content. The file may vanish or be damaged at any time."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import structlog

DISK_BYTES = 1 << 30

_LOCK_WAIT_S = 5.0

log = structlog.get_logger()


class VectorStore:
    """Replicas may share one file. Past `max_bytes` the oldest vectors go."""

    def __init__(self, path: Path, max_bytes: int = DISK_BYTES) -> None:
        self._path = path
        self._max_bytes = max_bytes

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._tolerating_faults(), self._open() as database:
            marks = ",".join("?" * len(keys))
            found.update(database.execute(f"SELECT key, vector FROM vectors WHERE key IN ({marks})", keys))
        return found

    def write(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._tolerating_faults(), self._open() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", vectors.items())
            pages, free, size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            if (pages - free) * size > self._max_bytes:
                database.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT (3 * min(rowid) + max(rowid)) / 4 FROM vectors)"
                )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT_S)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            log.warning("the vector cache is out of reach", path=str(self._path), reason=str(error))
        except sqlite3.DatabaseError as error:
            log.warning("discarding a damaged vector cache", path=str(self._path), reason=str(error))
            with suppress(OSError):
                self._path.unlink()
