"""Prediction files in JSONL, CSV and Parquet."""

import base64
import csv
import io
import json
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import batched, chain, islice
from pathlib import PurePosixPath
from typing import IO, Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs import tables
from colavision.inputs.columns import SYNONYMS, plain
from colavision.inputs.tables import Row
from colavision.records import Prediction

_FIRST_COLUMNS = ("id", "prediction", "confidence", "error")
_ERRORS_SHOWN = 5
_BATCH_ROWS = 2048
# Text that a spreadsheet would run. Text that already looks guarded is guarded again, so that reading undoes one.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_READ_AS = {
    "id": [plain(name) for name in SYNONYMS["id"].split()],
    "prediction": ["prediction", "predictedanswer", "pred"],
}


@dataclass
class Tally:
    rows: int = 0
    failed: int = 0
    first_errors: list[str] = field(default_factory=list)

    def add(self, prediction: Prediction) -> Prediction:
        self.rows += 1
        if prediction.error is not None:
            self.failed += 1
            if self.failed <= _ERRORS_SHOWN:
                self.first_errors.append(f"id {prediction.id}: {prediction.error}")
        return prediction


def check_output(location: storage.Location) -> None:
    """Raise now the ColaError that writing to `location` would raise after the work. Nothing there is changed."""
    _format(location)
    with suppress(_Abandoned), storage.replacing(location) as file:
        file.close()  # an object store refuses only now
        raise _Abandoned


class _Abandoned(Exception):
    pass


def write_predictions(predictions: Iterable[Prediction], location: storage.Location) -> Tally:
    """Write in constant memory. The file appears only once it is whole."""
    write = {".jsonl": _write_jsonl, ".csv": _write_csv, ".parquet": _write_parquet}[_format(location)]
    tally, rest = Tally(), iter(predictions)
    first = list(islice(rest, 1))  # the models run now, so a job that is killed leaves no partial file
    with storage.replacing(location) as file:
        write((tally.add(prediction).as_row() for prediction in chain(first, rest)), file)
    return tally


def read_predictions(location: storage.Location) -> Iterator[Row]:
    """The rows of any tool's predictions, each with the keys `id` and `prediction`. A CSV file's cells stay text."""
    is_delimited = tables.is_delimited(location)
    names: dict[str, str] = {}
    keys: tuple[str, ...] | None = None
    for number, row in tables.read_rows(location, lambda name: any(plain(name) in it for it in _READ_AS.values())):
        if is_delimited:
            row = {_unguard(name): _unguard(cell) or None for name, cell in row.items()}
        if tuple(row) != keys:
            by_key = {plain(name): name for name in reversed(row)}
            names = {role: by_key[key] for role, known in _READ_AS.items() for key in known[::-1] if key in by_key}
            # After the first row, a missing prediction is one that the tool failed to make.
            if missing := [role for role in _READ_AS if role not in names and (keys is None or role == "id")]:
                found = ", ".join(map(repr, row))
                raise ColaError(
                    f"{location}, row {number} has no `{missing[0]}`. Its columns are: {found}. Rename one."
                )
            keys = tuple(row)
        yield {"id": row.pop(names["id"]), "prediction": row.pop(names.get("prediction", ""), None)} | row
    if keys is None:
        raise ColaError(f"{location} holds no predictions.")


def _format(location: storage.Location) -> str:
    suffix = PurePosixPath(str(location).lower()).suffix
    if suffix not in (".jsonl", ".csv", ".parquet"):
        raise ColaError(f"Cannot tell which format to write to {location}. End its name in .jsonl, .csv or .parquet.")
    return suffix


def _plain_value(value: Any) -> Any:
    """`value` in JSON's own types. Carried columns may hold NaN, dates, decimals and bytes."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _plain_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_value(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def _text(value: Any) -> str:
    value = _plain_value(value)
    return _encoded(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).decode()


def _write_jsonl(rows: Iterator[Row], file: IO[bytes]) -> None:
    for row in rows:
        file.write(_encoded(_text(row) + "\n"))


@contextmanager
def _spooled(batches: Iterable[Any]) -> Iterator[Callable[[], Iterator[Any]]]:
    """`batches` again, after all have gone by: a table's columns are known only once its last row has been seen."""
    with tempfile.TemporaryFile() as spool:
        count = 0
        for batch in batches:
            pickle.dump(batch, spool)
            count += 1

        def replay() -> Iterator[Any]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        yield replay


def _write_csv(rows: Iterator[Row], file: IO[bytes]) -> None:
    columns = dict.fromkeys(_FIRST_COLUMNS)

    def flatten(row: Row) -> Row:
        clues = {f"{name}.{key}": value for name, clue in row.pop("clues").items() for key, value in clue.items()}
        flat = clues | {f"input_{key}" if key in clues else key: value for key, value in row.items()}
        columns.update(dict.fromkeys(flat))
        return flat

    with _spooled(map(flatten, rows)) as flat_rows:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # without a BOM, Excel garbles accents
        writer = csv.writer(text)
        writer.writerow(map(keep_as_text, columns))
        writer.writerows([keep_as_text(row.get(name)) for name in columns] for row in flat_rows())
        text.detach()


def keep_as_text(value: Any) -> str:
    if (value := _plain_value(value)) is None:
        return ""
    return f"'{_text(value)}" if isinstance(value, str) and _FORMULA.match(value) else _text(value)


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _write_parquet(rows: Iterator[Row], file: IO[bytes]) -> None:
    """A column keeps its type where one type fits every row. Otherwise it is text, with JSON for what is not text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    by_choice = pa.map_(pa.string(), pa.float64())  # as a struct, it would have a field for each choice in the file
    clue = {"caption": pa.string(), "answer": pa.string(), "confidence": pa.float64()}
    clue |= {"probabilities": by_choice, "truncated": pa.bool_(), "error": pa.string()}
    fixed = {"prediction": pa.string(), "confidence": pa.float64(), "error": pa.string(), "probabilities": by_choice}
    types = {name: fixed.get(name, pa.null()) for name in (*_FIRST_COLUMNS, "clues")}
    as_text, experts = set[str](), dict[str, Any]()

    @contextmanager
    def or_else_text(name: str) -> Iterator[None]:
        try:
            yield
        except pa.ArrowException, OverflowError, ValueError, TypeError:
            types[name] = pa.string()
            as_text.add(name)

    def column(name: str, batch: list[Row], kind: Any) -> Any:
        values = [row.get(name) for row in batch]
        if name in as_text:
            values = [None if value is None else _text(value) for value in values]
        return pa.array(values, kind)

    def survey(batch: list[Row]) -> list[Row]:
        for row in batch:
            experts.update(dict.fromkeys(row["clues"], pa.struct(clue)))
            row["clues"] = row["clues"] or None
        for name in dict.fromkeys(name for row in batch for name in row if name != "clues" and name not in as_text):
            with or_else_text(name):
                found = column(name, batch, fixed.get(name)).type
                schemas = [pa.schema({name: kind}) for kind in (types.get(name, found), found)]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return batch

    with _spooled(map(survey, map(list, batched(rows, _BATCH_ROWS)))) as batches:
        if experts:
            types["clues"] = pa.struct(experts)
        for batch in batches():  # a trial: Parquet has no type for {}, and a float cannot hold every integer
            for name in types.keys() - as_text:
                with or_else_text(name):
                    pq.write_table(pa.table({name: column(name, batch, types[name])}), pa.MockOutputStream())
        with pq.ParquetWriter(file, pa.schema(types)) as writer:
            for batch in batches():
                writer.write_table(pa.table({name: column(name, batch, kind) for name, kind in types.items()}))
