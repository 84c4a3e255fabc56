"""Which rows make each step, and which worker takes which.

Every worker reads the same stream of rows and takes its share of each step. The steps are therefore the same for any
number of workers and after any restart, and no row is dropped to make shards equal.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, count, islice
from math import ceil
from typing import Any, NamedTuple

import pyarrow.dataset
import pyarrow.parquet

from colavision import storage
from colavision.errors import ColaError

_WINDOW = 4096  # rows that are shuffled together, anew in each epoch


class Pass(NamedTuple):
    """One forward pass. A worker with nothing left to do repeats a row, uncounted, to keep step with the others."""

    rows: list[Any]
    counted: bool = True


def open_parquet(location: str) -> Any:
    """A Parquet file, or a folder of them, as a pyarrow dataset."""
    store, path = storage.filesystem(location)
    try:
        return pyarrow.dataset.dataset(path, filesystem=store, format="parquet")
    except (OSError, pyarrow.ArrowInvalid) as error:
        raise ColaError(f"{location} is missing or is not Parquet data: {error}") from error


def parquet_tables(location: str) -> Iterator[pyarrow.Table]:
    """A few rows at a time, in constant memory and always in the same order."""
    store, _ = storage.filesystem(location)
    for path in sorted(open_parquet(location).files):
        with store.open(path, "rb") as file:
            for batch in pyarrow.parquet.ParquetFile(file, pre_buffer=False).iter_batches(256):
                yield pyarrow.Table.from_batches([batch])


def parquet_rows(location: str) -> Iterator[dict[str, Any]]:
    for table in parquet_tables(location):
        yield from table.to_pylist()


def chunks(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    return map(list, batched(rows, size))


def step_rows(read: Callable[[], Iterable[Any]], examples: int, size: int, seed: int, start: int) -> Iterator[list]:
    """The rows of every step from `start` on, epoch after epoch. `read` gives the same rows each time."""
    first_epoch, done = divmod(start, ceil(examples / size))

    def epoch_steps(epoch: int) -> Iterator[list]:
        for index, window in enumerate(chunks(read(), size * ceil(_WINDOW / size))):
            random.Random(f"{seed} {epoch} {index}").shuffle(window)
            yield from chunks(window, size)

    for epoch in count(first_epoch):
        yield from islice(epoch_steps(epoch), done if epoch == first_epoch else 0, None)


def share_out(rows: Sequence[Any], length: Callable[[Any], int], size: int, rank: int, workers: int) -> list[Pass]:
    """This worker's passes, each of at most `size` rows. Sorting saves padding without changing the step's rows."""
    ordered = sorted(rows, key=length, reverse=True)
    most = ceil(len(rows) / workers)
    passes = ceil(most / size)
    size, mine = ceil(most / passes), ordered[rank::workers]
    parts = (mine[index * size : (index + 1) * size] for index in range(passes))
    return [Pass(part) if part else Pass(ordered[-1:], counted=False) for part in parts]
