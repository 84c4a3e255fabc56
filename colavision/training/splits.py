"""Shuffling examples, and holding some out by image, in constant memory."""

import hashlib
import pickle
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from colavision import storage
from colavision.config.training import TrainSettings
from colavision.errors import ColaError
from colavision.training.batches import chunks

MOST_HELD_OUT = 1000


class Example(NamedTuple):
    row: dict[str, Any]
    digests: Sequence[str]  # of its pictures
    source: Any = None  # handed back if the example is held out


class Splits(NamedTuple):
    train: str
    validation: str | None
    examples: int  # in `train`
    held_out: list[Any]  # the source of each example in `validation`
    overlapping: int  # left out, because they show both a held-out picture and another


def write_splits(examples: Iterable[Example], schema: pa.Schema, settings: TrainSettings, folder: str) -> Splits:
    """Write two Parquet files that share no picture. A smaller `settings.subset` is part of a larger one."""

    def scrambled(value: object) -> str:
        return hashlib.sha256(f"{settings.seed} {value}".encode()).hexdigest()[:16]

    with closing(sqlite3.connect("")) as pile:  # a temporary file, which SQLite sorts on disk
        pile.execute("CREATE TABLE pile (place TEXT, picture TEXT, example BLOB)")
        entries = (
            (scrambled(index), min(map(scrambled, _files(example)), default=scrambled(index)), pickle.dumps(example))
            for index, example in enumerate(examples)
        )
        total = pile.executemany("INSERT INTO pile VALUES (?, ?, ?)", entries).rowcount
        if total <= 0:
            raise ColaError("There are no examples to train on.")
        pile.execute("CREATE INDEX pictures ON pile (picture)")

        wanted = min(max(1, round(total * settings.validation)), MOST_HELD_OUT) if settings.validation else 0
        held: list[Example] = []
        chosen = []
        for picture, count in pile.execute("SELECT picture, count(*) FROM pile GROUP BY picture ORDER BY picture"):
            if len(held) >= wanted:
                break
            if len(held) + count <= min(total / 2, 2 * MOST_HELD_OUT):
                held += _load(pile.execute("SELECT example FROM pile WHERE picture = ? ORDER BY place", [picture]))
                chosen.append([picture])
        pile.executemany("DELETE FROM pile WHERE picture = ?", chosen)
        unseen = {file for example in held for file in _files(example)}
        overlapping = 0

        def training() -> Iterator[Example]:
            nonlocal overlapping
            for example in _load(pile.execute("SELECT example FROM pile ORDER BY place")):
                if unseen.isdisjoint(_files(example)):
                    yield example
                else:
                    overlapping += 1

        train, validation = f"{folder}/train.parquet", f"{folder}/validation.parquet" if held else None
        written = _write(islice(training(), settings.subset), schema, train)
    if not written:
        raise ColaError("Every example shares a picture with a held-out one. Set train.validation=0.")
    if validation:
        _write(held, schema, validation)
    return Splits(train, validation, written, [example.source for example in held], overlapping)


def _files(example: Example) -> set[str]:
    """A frame or a crop counts as the file that it came from."""
    return {re.split("[#@]", digest)[0] for digest in example.digests}


def _load(records: Iterable[tuple[bytes]]) -> Iterator[Example]:
    return (pickle.loads(blob) for (blob,) in records)


def _write(examples: Iterable[Example], schema: pa.Schema, location: str) -> int:
    count = 0
    with storage.replacing(location) as file, pq.ParquetWriter(file, schema) as writer:
        for chunk in chunks(examples, 2048):
            writer.write_table(pa.Table.from_pylist([example.row for example in chunk], schema))
            count += len(chunk)
    return count
