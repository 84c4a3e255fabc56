"""A session whose cache misses are computed on Ray Data."""

from collections.abc import Iterator, Mapping

from colavision import storage
from colavision.clues.backlog import Backlog
from colavision.clues.session import Computed, Session
from colavision.config import ModelSpec


def ray_session(models: Mapping[str, ModelSpec], cache: storage.Location | None = None) -> Session:
    return Session(models, cache, _on_ray, show_progress=True)


def _on_ray(models: Mapping[str, ModelSpec], backlog: Backlog) -> Iterator[Computed]:
    # A warm run never gets here, and so neither imports nor starts Ray.
    from actors.pools import compute

    return compute(models, backlog)
