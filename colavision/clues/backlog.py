"""The calls that the cache could not answer: on disk, each once, and cut into batches that keep a picture together."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from colavision.config import ModelSpec
from colavision.records import Call

Batch = dict[str, Call]  # by cache key

# Questions about one picture may stretch a batch this far, since splitting them could encode it twice.
_STRETCH = 3


class Backlog:
    def __init__(self, path: Path) -> None:
        """Another process on this machine may open the same `path` once it is sealed."""
        self.path = path
        self.calls: Counter[str] = Counter()  # by model
        self.batches: dict[str, range] = {}  # by model
        self._tables = sqlite3.connect(path, check_same_thread=False)
        self._tables.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TEMP TABLE calls (key TEXT UNIQUE, model TEXT, place TEXT, call BLOB);"
            "CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, batch BLOB)"
        )

    def add(self, key: str, call: Call) -> None:
        query = call.query
        place = query.pictures[0].digest if query.pictures else f"{len(query.text):08}"
        added = self._tables.execute(
            "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?)", (key, call.model, place, pickle.dumps(call))
        )
        self.calls[call.model] += added.rowcount

    def seal(self, models: Mapping[str, ModelSpec]) -> None:
        self.calls = +self.calls
        number = 0
        for name in filter(self.calls.__contains__, models):
            first = number
            for batch in self._cut(name, models[name].batch_size):
                self._tables.execute("INSERT INTO batches VALUES (?, ?)", (number, pickle.dumps(batch)))
                number += 1
            self.batches[name] = range(first, number)
        self._tables.commit()

    def batch(self, number: int) -> Batch:
        return pickle.loads(self._tables.execute("SELECT batch FROM batches WHERE number = ?", (number,)).fetchone()[0])

    def close(self) -> None:
        self._tables.close()

    def _cut(self, model: str, size: int) -> Iterator[Batch]:
        batch: Batch = {}
        loads: Counter[str] = Counter()
        previous = None
        rows = self._tables.execute(
            "SELECT key, place, call FROM calls WHERE model = ? ORDER BY place, rowid", (model,)
        )
        for key, place, pickled in rows:
            call: Call = pickle.loads(pickled)
            stretch = _STRETCH if call.query.pictures and place == previous else 1
            if max(loads.values(), default=0) >= size * stretch:
                yield batch
                batch, loads = {}, Counter()
            batch[key], previous = call, place
            loads[call.task] += len(call.query.pictures) or 1
        yield batch
