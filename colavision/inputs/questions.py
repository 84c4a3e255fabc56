"""Questions from a file, a folder of images, a benchmark, or plain values."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs import cells, tables
from colavision.inputs.columns import PICTURE_ROLES, find_columns, is_column
from colavision.inputs.limits import check_question
from colavision.inputs.pictures import MEDIA_SUFFIXES, as_pictures, located
from colavision.records import Question

Numbered = Iterator[tuple[int, Question]]

_ROWS_THAT_SHOW_COLUMNS = 100
_ROWS_THAT_SHOW_POSITIONS = 10_000


def make_question(
    text: Any,
    pictures: Any,
    choices: Any = (),
    *,
    id: str | int = 1,
    answer: Any = None,
    answers: Any = None,
    rationales: Any = None,
    extra: dict[str, Any] | None = None,
    first_position: Callable[[], int | None] = lambda: None,
) -> Question:
    """A Question that is whole and within the limits, or else ColaError. No picture is opened.

    `pictures` is anything that `as_pictures` takes. Text there is a path or URI, so a server passes bytes.
    """
    places = cells.as_choices(choices) if choices is not None else []
    distinct = tuple(dict.fromkeys(filter(None, places)))
    if len(distinct) == 1:
        raise ColaError(
            f"There is only one choice, {distinct[0]!r:.200}. Give two or more (in a cell: a|b|c), or none."
        )
    if isinstance(answer, list):
        answer, answers = (answer[0], answers) if len(answer) == 1 else (None, answers or answer)
    answer = cells.as_text(answer) or None
    if answer and distinct:
        answer = cells.match_answer(answer, places, None if cells.whole_number(answer) is None else first_position())
    question = Question(
        id,
        cells.as_text(text).replace("\N{NO-BREAK SPACE}", " "),  # pasted text has them, and they tokenize oddly
        as_pictures(pictures),
        distinct,
        answer,
        cells.as_texts(answers, "|\n;,"),
        cells.as_texts(rationales, "|\n"),
        extra or {},
    )
    check_question(question)
    return question


def read_questions(
    source: storage.Location,
    *,
    dataset: str | None = None,
    images: storage.Location | None = None,
    question: str | None = None,
    choices: Sequence[str] | None = (),
    limit: int | None = None,
) -> Iterator[Question]:
    """Stream the questions of `source`. A fault of the file raises ColaError; a fault of one row sets its `error`.

    Relative paths are taken from `images`, or else from the file's folder. `question` and `choices` serve the rows
    that have none of their own.
    """
    source, choices = str(source), list(choices or ())
    if dataset:
        rows = _from_benchmark(dataset, source, None if images is None else str(images))
    elif (files := _media_files(source)) is not None:
        rows = _from_media(source, files, question, choices)
    else:
        folder = storage.parent(source) if images is None else storage.absolute(images)
        rows = _from_table(source, folder, question, choices)
    number = None
    # An unnamed database lives in a temporary file, so that memory does not grow with the ids.
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE ids (id BLOB PRIMARY KEY, row INTEGER) WITHOUT ROWID")
        for number, item in islice(rows, limit):
            key = str(item.id).encode(errors="surrogatepass")
            try:
                seen.execute("INSERT INTO ids VALUES (?, ?)", (key, number))
            except sqlite3.IntegrityError:
                (first,) = seen.execute("SELECT row FROM ids WHERE id = ?", (key,)).fetchone()
                raise ColaError(
                    f"{source}: rows {first} and {number} have the duplicate id {item.id!r}. "
                    "Give each row an id of its own, or give none."
                ) from None
            yield item if item.error is None else replace(item, error=f"{source}, row {number}: {item.error}")
    if number is None and limit != 0:
        raise ColaError(f"{source} holds no questions. Add a row with a `question` and an `image`.")


def _from_benchmark(name: str, source: str, images: str | None) -> Numbered:
    from colavision.inputs.benchmarks import read_benchmark

    for number, question in enumerate(read_benchmark(name, source, images), 1):
        try:
            check_question(question)
        except ColaError as error:
            question = replace(question, error=question.error or str(error))
        yield number, question


def _media_files(source: str) -> dict[str, str] | None:
    """The location of each image and video by its name within `source`. None if `source` is a table."""
    if tables.suffix(source) in tables.SUFFIXES:  # over HTTP, any file that holds links passes for a folder
        return None
    store, path = storage.filesystem(source)
    try:
        if store.isdir(path):
            names = sorted(file.removeprefix(path.rstrip("/") + "/") for file in store.find(path))
            # Hidden files include macOS's ._photo.jpg, which is no image.
            names = [name for name in names if name.lower().endswith(MEDIA_SUFFIXES) and "/." not in f"/{name}"]
            return {name: storage.absolute(f"./{name}", storage.absolute(source)) for name in names}
        if source.lower().endswith(MEDIA_SUFFIXES) and store.exists(path):
            return {path.rpartition("/")[2]: storage.absolute(source)}
    except OSError as error:
        raise ColaError(f"Cannot read {source}: {error}.") from error
    return None


def _from_media(source: str, files: dict[str, str], question: str | None, choices: list[str]) -> Numbered:
    if not files:
        raise ColaError(f"{source} holds no images or videos. Give a folder that does, or a questions file.")
    if not question:
        raise ColaError(f"{source} is not a questions file. Say what to ask of its images with --question.")
    for number, (name, location) in enumerate(files.items(), 1):
        yield number, make_question(question, located(location), choices, id=name)


def _from_table(source: str, folder: str, question: str | None, choices: list[str]) -> Numbered:
    rows = tables.read_rows_or_faults(source, is_column)
    head = list(islice(rows, _ROWS_THAT_SHOW_COLUMNS))
    if not head:
        return
    has_question, is_delimited = bool(question), tables.is_delimited(source)
    has_ids = "id" in _required_roles(source, head, has_question)
    first_position = cache(lambda: _first_position(source, choices))
    for count, (number, row) in enumerate(chain(head, rows), 1):
        if isinstance(row, str):  # its id cannot be read, and its number may be another row's id
            yield number, Question(f"row {number}" if has_ids else count, "", (), error=row)
            continue
        id: str | int = count
        extra = {}
        try:
            columns = find_columns(tuple(row), has_question)
            values, extra = columns.values(row), {name: row[name] for name in columns.carried}
            id = _as_id(values.get("id"), count, is_delimited)
            name = f"the image in {source}, row {number}"
            found = [
                as_pictures(values[role], folder, name, role == "video") for role in PICTURE_ROLES if role in values
            ]
            if len(found := list(dict.fromkeys(filter(None, found)))) > 1:
                raise ColaError("More than one of `image`, `images` and `video` is filled. Keep one.")
            item = make_question(
                cells.as_text(values.get("question")) or question,
                found[0] if found else (),
                _own_choices(values, choices),
                id=id,
                answer=values.get("answer"),
                answers=values.get("answers"),
                rationales=values.get("rationales"),
                extra=extra,
                first_position=first_position,
            )
        except ColaError as error:
            item = _failed(id, row, extra, str(error))
        yield number, item


def _own_choices(values: dict[str, Any], default: list[str]) -> Any:
    own = values.get("choices")
    return default if default and not any(cells.as_choices(own)) else own


def _failed(id: str | int, row: tables.Row, extra: dict[str, Any], error: str) -> Question:
    """A failed row keeps its labels, so that it is scored as wrong and not left out."""
    question = Question(id, "", (), extra=extra, error=error)
    with suppress(ColaError):
        values = find_columns(tuple(row)).values(row)
        question = replace(question, answers=cells.as_texts(values.get("answers"), "|\n;,"))
        question = replace(question, answer=cells.as_text(values.get("answer")) or None)
        question = replace(question, text=cells.as_text(values.get("question"))[:1000])
    return question


def _as_id(value: Any, count: int, is_delimited: bool) -> str | int:
    if type(value) is int:
        return value
    text = cells.as_text(value)
    if isinstance(value, float) or is_delimited:
        number = cells.whole_number(text)
        if str(number) == text and number is not None:  # 007 stays text
            return number
    return text or count


def _required_roles(source: str, head: list[tuple[int, tables.Row | str]], has_question: bool) -> set[str]:
    """The roles that the first rows fill, which have to include a question and a picture."""
    names = tuple(dict.fromkeys(name for _, row in head if isinstance(row, dict) for name in row))
    if not names and isinstance(head[0][1], str):
        raise ColaError(f"{source}, row {head[0][0]}: {head[0][1]}")
    roles: set[str] = set()
    for name in names:
        columns = find_columns((name,), has_question)
        roles |= {*columns.single, *columns.spread}
    found = f"Its columns are: {', '.join(map(repr, names[:40])) or 'none'}."
    if "question" not in roles and not has_question:
        raise ColaError(f"{source} has no `question` column. {found} Rename one, or give --question.")
    if roles.isdisjoint(PICTURE_ROLES):
        raise ColaError(
            f"{source} has no `image`, `images` or `video` column. {found} "
            "Rename one, or give --dataset if this is a benchmark's own file."
        )
    return roles


def _first_position(source: str, default_choices: list[str]) -> int | None:
    """0 or 1 if every answer is a position and the file shows which: it has a 0, or an answer that only 1 allows."""
    starts, has_word_choices = {0, 1}, False
    for _, row in islice(tables.read_rows_or_faults(source, is_column), _ROWS_THAT_SHOW_POSITIONS):
        with suppress(ColaError):
            values = find_columns(tuple(row)).values(row) if isinstance(row, dict) else {}
            choices = cells.as_choices(_own_choices(values, default_choices))
            if any(choices) and (answer := cells.as_text(values.get("answer"))):
                if (number := cells.whole_number(answer)) is None:
                    return None
                if number <= len(choices):
                    starts &= {start for start in (0, 1) if 0 <= number - start < len(choices)}
                    has_word_choices |= cells.shows_positions(choices)
    return starts.pop() if len(starts) == 1 and has_word_choices else None
