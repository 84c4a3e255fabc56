"""Files on a local disk or behind a URI."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from colavision.errors import ColaError, SetupError

Location = str | os.PathLike[str]


def is_uri(location: Location) -> bool:
    return "://" in str(location)


def absolute(location: Location, folder: str = ".") -> str:
    """`location` as an absolute path or URI, a relative one being taken from `folder`."""
    location = str(location)
    if is_uri(location):
        return location
    if is_uri(folder):
        scheme, base = folder.split("://", 1)
        return f"{scheme}://{posixpath.normpath(posixpath.join(base, location))}"
    # Unlike pathlib, these touch no disk and are quick enough to run on every row.
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))  # noqa: PTH100, PTH111, PTH118


def parent(location: Location) -> str:
    return absolute("..", absolute(location))


def home() -> Path:
    """Where caches and runs go unless told otherwise."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("COLAVISION_HOME") or cache / "colavision")


def filesystem(location: Location) -> tuple[Any, str]:
    """The fsspec file system that holds `location`, and the path within it."""
    import fsspec

    if not is_uri(location):
        return fsspec.filesystem("file"), absolute(location)
    try:
        return fsspec.url_to_fs(str(location))
    except (ImportError, ValueError) as error:
        raise SetupError(f"Cannot open {location}: {error}. The extras `s3` and `gcs` add those stores.") from error


@contextmanager
def reading(location: Location) -> Iterator[IO[bytes]]:
    try:
        if is_uri(location):
            store, path = filesystem(location)
            file = store.open(path, "rb")
        else:
            file = Path(location).expanduser().open("rb")
    except FileNotFoundError:
        raise ColaError(f"{location} does not exist.") from None
    except (OSError, ValueError) as error:
        raise ColaError(f"Cannot read {location}: {_cause(error)}.") from error
    with file:
        yield file


@contextmanager
def replacing(location: Location) -> Iterator[IO[bytes]]:
    """A file that takes the place of `location` only once it is whole."""
    store, path = filesystem(location)
    partial = f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}.partial"
    try:
        if store.isdir(path):
            raise IsADirectoryError("it is a folder")
        if not is_uri(location):
            store.makedirs(posixpath.dirname(path), exist_ok=True)
        with store.open(partial, "wb") as file:
            yield file
        store.mv(partial, path)
    except OSError as error:
        raise SetupError(f"Cannot write {location}: {_cause(error)}.") from error
    finally:
        if store.exists(partial):
            store.rm_file(partial)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
