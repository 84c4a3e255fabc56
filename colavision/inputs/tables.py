"""The rows of a JSONL, JSON, CSV, TSV or Parquet file."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import IO, Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs.limits import MAX_IMAGE_BYTES, MAX_JSON_BYTES, MAX_JSON_DEPTH

Row = dict[str, Any]
IsColumn = Callable[[str], bool]

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_PARQUET = (".parquet", ".pq")
SUFFIXES = _JSON + _DELIMITED + _PARQUET
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_HEADER_WITHIN_LINES = 50
_DECODER = json.JSONDecoder(strict=False)  # a typed tab may stand inside a string


def suffix(location: storage.Location) -> str:
    """The lower-case suffix that tells a file's format, under any `.gz`."""
    return PurePosixPath(str(location).lower().removesuffix(".gz")).suffix


def is_delimited(location: storage.Location) -> bool:
    """Whether every cell is text, whatever it stands for."""
    return suffix(location) in _DELIMITED


def read_rows(location: storage.Location, is_column: IsColumn | None = None) -> Iterator[tuple[int, Row]]:
    """Each row with its number as an editor or spreadsheet shows it. Empty rows are left out.

    `is_column` knows the column names to expect, which finds a header that stands under a title.
    """
    for number, row in read_rows_or_faults(location, is_column):
        if isinstance(row, str):
            raise ColaError(f"{location}, row {number}: {row}")
        yield number, row


def read_rows_or_faults(
    location: storage.Location, is_column: IsColumn | None = None
) -> Iterator[tuple[int, Row | str]]:
    """As `read_rows`, but a broken row comes as a sentence on what is wrong with it, and reading goes on."""
    kind = suffix(location)
    with storage.reading(location) as stored:
        if kind in _SPREADSHEETS:
            raise ColaError(f'{location} is a spreadsheet. Save it as "CSV UTF-8" and give that file.')
        if kind not in SUFFIXES:
            raise ColaError(f"Cannot tell the format of {location}. Use .jsonl, .json, .csv, .tsv or .parquet.")
        file: Any = gzip.open(stored) if str(location).lower().endswith(".gz") else stored  # noqa: SIM115
        try:
            if kind in _PARQUET:
                yield from _parquet_rows(file)
                return
            with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
                if kind in _JSON:
                    yield from _json_rows(text, kind)
                else:
                    yield from _delimited_rows(text, ",;\t|" if kind == ".csv" else "\t,;|", is_column)
        except UnicodeDecodeError:
            raise ColaError(f'{location} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from None
        except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
            raise ColaError(f"Cannot read {location}: {str(error).rstrip('.')}.") from error


def _parquet_rows(file: IO[bytes]) -> Iterator[tuple[int, Row]]:
    import pyarrow.parquet as pq

    # Small batches and buffered pages, since a row may hold whole photos.
    batches = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(64, use_threads=False)
    return enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)


def _json_rows(text: IO[str], kind: str) -> Iterator[tuple[int, Row | str]]:
    """Either suffix is found on either layout, so the first lines decide."""
    head = [text.readline(MAX_JSON_BYTES + 1) for _ in range(5)]
    first, second, *_ = [line.strip() for line in head if line.strip()] + ["", ""]
    if kind == ".json":
        is_lines = first.startswith("{") and first.endswith("}") and second.startswith("{")
    else:
        is_lines = first != "{" and not first.startswith("[")
    if is_lines:
        return _json_lines(chain(head, text))
    document = "".join(head)
    document += text.read(max(0, MAX_JSON_BYTES + 1 - len(document)))
    if len(document) > MAX_JSON_BYTES:
        raise ValueError(f"the limit for one JSON document is {MAX_JSON_BYTES // 10**6} MB. Use JSONL or Parquet")
    return ((number, _as_row(item)) for number, item in enumerate(_json_items(document), 1))


def _json_lines(lines: Iterable[str]) -> Iterator[tuple[int, Row | str]]:
    for number, line in enumerate(lines, 1):
        if line := line.strip().removesuffix(","):
            try:
                yield number, _as_row(_DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                yield number, f"This is not valid JSON ({cause}). Write one whole object on each line."


def _json_items(document: str) -> list[Any]:
    values, position, visible = [], 0, re.compile(r"\S")
    while start := visible.search(document, position):  # jq prints one object after another
        try:
            value, position = _DECODER.raw_decode(document, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})") from None
        values.append(value)
    if len(values) != 1:
        return values
    (value,) = values
    if isinstance(value, dict) and value and "question" not in value:
        tables = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
        if len(tables) == 1:  # {"questions": [...]}
            return tables[0]
        if all(isinstance(item, dict) for item in value.values()):  # {"q1": {...}, "q2": {...}}
            return [{"id": key} | item for key, item in value.items()]
    return value if isinstance(value, list) else values


def _as_row(item: Any) -> Row | str:
    if _is_too_deep(item):
        return f"Its lists and objects nest past the limit of {MAX_JSON_DEPTH} levels. Flatten them."
    return item if isinstance(item, dict) else f'Found {item!r:.60} where an object belongs. Write {{"name": value}}.'


def _is_too_deep(item: Any) -> bool:
    """The decoder reads far deeper values than can be pickled or written again."""
    level = [item]
    for _ in range(MAX_JSON_DEPTH + 1):
        if not (nested := [it for it in level if type(it) in (list, dict)]):
            return False
        level = [inner for it in nested for inner in (it.values() if type(it) is dict else it)]
    return True


def _delimited_rows(text: IO[str], delimiters: str, is_column: IsColumn | None) -> Iterator[tuple[int, Row | str]]:
    csv.field_size_limit(2 * MAX_IMAGE_BYTES)  # a cell may hold an image in base64
    head = list(islice(text, _HEADER_WITHIN_LINES))
    if head and (declared := re.match(r'"?sep=(.)', head[0], re.IGNORECASE)):  # Excel's hint
        head[0], delimiters = "\n", declared[1]
    start, delimiter = _find_header(head, delimiters, is_column)
    header = _cells(head[start], delimiter) if head else []
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}. Rename one")
    reader = csv.reader(chain(head[start + 1 :], text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    while True:
        number, line = number + 1, reader.line_num
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            remedy = 'Put the whole cell in quotes, and write "" for each quote inside it'
            if reader.line_num > line + 1:  # it has swallowed later rows
                raise ValueError(f"row {number} opens a quote and does not close it. {remedy}") from None
            yield number, f"A quote is out of place. {remedy}."
            continue
        if any(cells[len(header) :]):
            yield (
                number,
                f"There are {len(cells)} cells for {len(header)} columns. Quote cells that hold {delimiter!r}.",
            )
        elif any(cells) and cells != header:  # files joined end to end repeat their header
            cells += [""] * (len(header) - len(cells))
            named = enumerate(zip(header, cells, strict=False), 1)
            yield number, {name or f"column {place}": cell for place, (name, cell) in named if name or cell}


def _find_header(lines: list[str], delimiters: str, is_column: IsColumn | None) -> tuple[int, str]:
    """The line and delimiter that show the most expected names, or else the first line, cut into the most cells."""

    def merit(candidate: tuple[int, str]) -> tuple[int, bool, int, int]:
        cells = _cells(lines[candidate[0]], candidate[1])
        return sum(map(is_column, cells)) if is_column else 0, any(cells), -candidate[0], len(cells)

    candidates = [(index, delimiter) for index in range(len(lines)) for delimiter in delimiters]
    return max(candidates, key=merit, default=(0, ","))


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
