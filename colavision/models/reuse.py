"""Noting which pictures a model had already encoded, so that a reply's cost can be told apart from its neighbours'."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_saved: ContextVar[dict[str, float] | None] = ContextVar("saved", default=None)


@contextmanager
def noting_reuse() -> Iterator[dict[str, float]]:
    """By digest, the seconds of each encoding that the block uses: 0 for those that it makes itself."""
    saved: dict[str, float] = {}
    token = _saved.set(saved)
    try:
        yield saved
    finally:
        _saved.reset(token)


def note_use(digest: str, seconds_saved: float) -> None:
    if (saved := _saved.get()) is not None:
        saved.setdefault(digest, seconds_saved)
