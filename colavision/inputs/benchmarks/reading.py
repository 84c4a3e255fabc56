"""What the readers share: rows, files, and the handling of a wrong file or a damaged row."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs import tables
from colavision.inputs.cells import as_text, as_texts
from colavision.inputs.columns import plain
from colavision.inputs.pictures import MEDIA_SUFFIXES, located
from colavision.records import Picture, Question

YES_NO = ("yes", "no")

_DEEPEST = 6  # folders; it also ends loops of links
_FAULTS_THAT_SHOW_A_WRONG_FILE = 20
_COCO_PREFIX = re.compile(r"^COCO_[a-z]+\d{4}_")
_key = lru_cache(maxsize=1024)(plain)


class Fields:
    """A row whose names are matched without case or punctuation."""

    def __init__(self, row: tables.Row, number: int) -> None:
        self.names = tuple(row)
        self.number = number  # from 1, not counting empty lines
        self._values = {_key(name): value for name, value in row.items()}

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def get(self, name: str) -> Any:
        value = self._values.get(_key(name))
        return None if value == "" else value


@dataclass
class Source:
    location: str
    images: str | None = None
    split: str = "test"  # of a file that holds several

    @cached_property
    def folder(self) -> str:
        return storage.absolute(self.images) if self.images else storage.parent(self.location)

    @cached_property
    def _index(self) -> dict[str, str]:
        """Only a folder that the user named is searched, so scoring touches no image."""
        index: dict[str, str] = {}
        for name in list_files(self.folder, MEDIA_SUFFIXES) if self.images else ():
            for key in _lookup_keys(name):
                index.setdefault(key, name)
        return index

    def find(self, name: Any) -> tuple[Picture, ...]:
        """The image or video `name` or `folder/name`, at any depth, with any suffix and either of its COCO names."""
        found = self._index.get(_lookup_keys(name)[-1], name) if self._index else name
        return located(storage.absolute(found, self.folder))

    def coco(self, image_id: Any) -> tuple[Picture, ...]:
        return self.find(f"{int(image_id):012d}.jpg")

    def beside(self, name: str) -> str | None:
        """A companion file, if it is next to the source or in the images folder."""
        places = (storage.absolute(name, folder) for folder in (storage.parent(self.location), self.folder))
        return next(filter(exists, places), None)


def _lookup_keys(name: str) -> list[str]:
    *folders, file = name.split("/")
    stem = _COCO_PREFIX.sub("", file.rpartition(".")[0] or file)
    return [stem, *[f"{folder}/{stem}" for folder in folders if folder != "images"][-1:]]


def exists(location: str) -> bool:
    store, path = storage.filesystem(location)
    return store.exists(path)


def is_folder(location: str) -> bool:
    store, path = storage.filesystem(location)
    return store.isdir(path)


def list_files(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """Paths within `folder`. Links are followed, since large data sets are usually linked into place."""
    if not is_folder(folder):
        raise ColaError(f"{folder} is not a folder. Give the folder that holds the benchmark's files.")
    store, root = storage.filesystem(folder)
    root, paths = root.rstrip("/") + "/", []
    if storage.is_uri(folder):
        paths = store.find(root)
    else:
        for parent, children, files in os.walk(root, followlinks=True):
            paths += [f"{parent.rstrip('/')}/{file}" for file in files]
            if parent.count("/") - root.count("/") >= _DEEPEST:
                children.clear()
    names = (path.removeprefix(root) for path in paths if path.lower().endswith(suffixes))
    return sorted(name for name in names if "/." not in f"/{name}")


def file_name(location: str) -> str:
    return PurePosixPath(location).name


def read_text(location: str) -> str:
    with storage.reading(location) as file:
        try:
            return file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ColaError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None


def each_row(
    source: Source,
    columns: str,
    build: Callable[[Fields], Question | Iterable[Question]],
    rows: Iterable[tuple[Any, tables.Row | str]] | None = None,
) -> Iterator[Question]:
    """What `build` makes of each row that has `columns`. A damaged row fails alone, unless all are so."""
    expected, keys = columns.split(), set(map(_key, columns.split()))
    if rows is None:
        rows = tables.read_rows_or_faults(source.location, lambda name: _key(name) in keys)
    waiting: list[Question] = []
    recognized = False
    for count, (number, row) in enumerate(rows, 1):
        made = row if isinstance(row, str) else _built(Fields(row, count), expected, build)
        if isinstance(made, str):
            waiting.append(Question(f"row {number}", "", (), error=made))
            if not recognized and len(waiting) >= _FAULTS_THAT_SHOW_A_WRONG_FILE:
                break
        else:
            recognized = True
            yield from (*waiting, *made)
            waiting.clear()
    if waiting and not recognized:
        raise ColaError(f"{source.location}, {waiting[0].id}: {waiting[0].error} Check --dataset and the file.")
    yield from waiting


def _built(fields: Fields, expected: list[str], build: Callable[[Fields], Any]) -> list[Question] | str:
    try:
        if missing := [name for name in expected if fields.get(name) is None]:
            raise KeyError(missing[0])
        made = build(fields)
        return [made] if isinstance(made, Question) else list(made)
    except KeyError as error:
        found = ", ".join(fields.names[:20])
        return f"This benchmark needs {error}, which is missing or empty. Found: {found:.400}."
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        return f"A value is not as this benchmark publishes it ({error!s:.200})."


def question(
    id: Any,
    text: Any,
    pictures: Sequence[Picture],
    choices: Sequence[Any] = (),
    answer: Any = None,
    answers: Any = None,
    rationales: Any = None,
    **extra: Any,
) -> Question:
    listed = [str(choice) for choice in choices]  # verbatim, as the official scorers compare them
    distinct = tuple(dict.fromkeys(listed))
    if len(distinct) < len(listed):
        extra["choices"] = listed  # other tools' results name a choice by its place
    return Question(
        id if type(id) is int else as_text(id),
        _text(text),
        tuple(pictures),
        distinct,
        answer if answer in distinct else _text(answer) or None,
        _texts(answers),
        _texts(rationales),
        {name: value for name, value in extra.items() if value is not None},
    )


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError(f"found {value!r:.60} where text belongs")
    return as_text(value)


def _texts(values: Any) -> tuple[str, ...]:
    if isinstance(values, list):  # kept as they are, since an empty or padded reference still counts
        return tuple(str(value["answer"] if isinstance(value, dict) else value) for value in values)
    return as_texts(values, "")


def choice_at(choices: Sequence[Any], place: Any) -> str | None:
    if place is None:
        return None
    if not 0 <= (number := int(as_text(place))) < len(choices):
        raise ValueError(f"the answer {place} is not a number from 0 to {len(choices) - 1}")
    return str(choices[number])


def yes_or_no(label: Any) -> str | None:
    if label is None:
        return None
    if (word := as_text(label).lower()) not in ("yes", "true", "1", "no", "false", "0"):
        raise ValueError(f"the label {label!r} is neither yes nor no")
    return "yes" if word in ("yes", "true", "1") else "no"


def image_names(start: int, count: int) -> list[str]:
    """How a question refers to its pictures."""
    return [f"image {number}" for number in range(start, start + count)]
