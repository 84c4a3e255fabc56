"""The one interface of experts, coordinators and the choice matcher."""

from collections.abc import Sequence

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.records import Query, Reply


class Model:
    """Lists in, lists out. A reply never depends on the rest of its batch.

    The constructor takes the keys of `spec.options` as keyword arguments. A method raises ColaError for a bad query,
    which then fails alone, and SetupError for a fault that every query would meet.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        """Describe each query's one picture."""
        raise SetupError(f"{type(self).__name__} gives no captions. Set template.captions=false.")

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        """Answer each query's text freely, with a confidence."""
        raise SetupError(f"{type(self).__name__} gives no answers. Set template.answers=false.")

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        """Score each query's choices. A model that cannot gives no scores, and its free answer stands in."""
        return [Reply() for _ in queries]
