"""The clue cache: write-once files in a folder or bucket, which any number of jobs can share without locks.

Format 1 is `v1/<fingerprint>/<random>.jsonl.gz`, each line a reply with its `key`. Lookups go through an index in a
temporary file, so memory does not grow with the cache.
"""

import gzip
import json
import logging
import math
import os
import sqlite3
import time
import uuid
import zlib
from collections import defaultdict
from contextlib import suppress

from colavision import storage
from colavision.errors import SetupError
from colavision.records import Reply

FORMAT = 1
_FLUSH_SECONDS = 5
_FLUSH_LINES = 20_000
_SMALL_FILE_BYTES = 200_000
_FILES_TO_MERGE = 32

logger = logging.getLogger(__name__)


class ClueCache:
    def __init__(self, location: storage.Location | None = None) -> None:
        location = location or os.environ.get("COLAVISION_CACHE") or storage.home() / "clues"
        self.folder = f"{storage.absolute(location).rstrip('/')}/v{FORMAT}"
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.executescript(
            "PRAGMA cache_size = -16000; PRAGMA journal_mode = OFF;"
            "CREATE TABLE replies (key TEXT PRIMARY KEY, line TEXT, failed INTEGER) WITHOUT ROWID"
        )
        self._indexed: set[str] = set()
        self._unwritten: defaultdict[str, list[str]] = defaultdict(list)
        self._flushed_at = -math.inf

    def get(self, key: str) -> Reply | None:
        found = self._index.execute("SELECT line FROM replies WHERE key = ?", (key,)).fetchone()
        if found is None:
            return None
        fields = json.loads(found[0])
        del fields["key"]
        scores, runners_up = tuple(fields.get("scores", ())), tuple(map(tuple, fields.get("runners_up", ())))
        return Reply(**fields | {"scores": scores, "runners_up": runners_up})

    def put(self, fingerprint: str, key: str, reply: Reply) -> None:
        """A failure is remembered only until `forget_failures`, so that a rerun tries again."""
        fields = {name: value for name, value in reply._asdict().items() if value != Reply._field_defaults[name]}
        line = json.dumps({"key": key, **fields})
        self._index.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", (key, line, reply.error is not None))
        if reply.error is None:
            self._unwritten[fingerprint].append(line)

    def forget_failures(self) -> None:
        self._index.execute("DELETE FROM replies WHERE failed")

    def flush(self, if_due: bool = False) -> None:
        early = time.monotonic() - self._flushed_at < _FLUSH_SECONDS
        if if_due and early and sum(map(len, self._unwritten.values())) < _FLUSH_LINES:
            return
        while self._unwritten:
            self._write(*self._unwritten.popitem())
        self._flushed_at = time.monotonic()

    def check_writable(self) -> None:
        with storage.replacing(f"{self.folder}/README.txt") as file:
            file.write(b"ColaVision's clue cache. Anything deleted here is computed again when it is needed.\n")

    def open(self, fingerprint: str) -> None:
        """Index the files of one model and task that have appeared since the last call."""
        store, folder = storage.filesystem(f"{self.folder}/{fingerprint}")
        small: dict[str, list[str]] = {}
        # Another job may merge files while they are being read, so list until nothing is new.
        while new := {name: size for name, size in self._list(fingerprint).items() if name not in self._indexed}:
            for name, size in new.items():
                self._indexed.add(name)
                try:
                    lines = gzip.decompress(store.cat_file(f"{folder}/{name}")).decode().splitlines()
                    rows = [(json.loads(line)["key"], line) for line in lines]
                except FileNotFoundError:
                    continue
                except gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError:
                    logger.warning("%s/%s is damaged, so its clues will be computed again. Delete it.", folder, name)
                    continue
                self._index.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, 0)", rows)
                if size < _SMALL_FILE_BYTES:
                    small[f"{folder}/{name}"] = lines
                if len(small) >= _FILES_TO_MERGE:
                    with suppress(OSError, SetupError):  # a read-only cache stays as it is
                        self._write(fingerprint, [line for lines in small.values() for line in lines])
                        store.rm(list(small))
                    small.clear()

    def _list(self, fingerprint: str) -> dict[str, int]:
        store, folder = storage.filesystem(f"{self.folder}/{fingerprint}")
        store.invalidate_cache()
        try:
            files = {file["name"].rpartition("/")[2]: file["size"] for file in store.ls(folder, detail=True)}
        except FileNotFoundError:
            # A local listing also fails when one of its files vanishes.
            return self._list(fingerprint) if store.isdir(folder) else {}
        except OSError as error:
            raise SetupError(f"Cannot read the clue cache {self.folder}: {error}. Give another --cache.") from error
        return {name: size for name, size in sorted(files.items()) if name.endswith(".jsonl.gz")}

    def _write(self, fingerprint: str, lines: list[str]) -> None:
        name = f"{uuid.uuid4().hex}.jsonl.gz"
        with storage.replacing(f"{self.folder}/{fingerprint}/{name}") as file:
            file.write(gzip.compress("\n".join([*lines, ""]).encode(), compresslevel=3))
        self._indexed.add(name)
