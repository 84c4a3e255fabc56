"""How close a free answer is to each choice, by sentence embeddings (the Cola paper, section 2)."""

from collections.abc import Sequence

from sentence_transformers import SentenceTransformer

from colavision.config import ModelSpec
from colavision.models import hub
from colavision.models.base import Model
from colavision.models.loading import pick_device
from colavision.models.packing import pack_linears
from colavision.records import Query, Reply


class Matcher(Model):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        hub.download(spec.model)
        source, revision = hub.locate(spec.model)
        # Always fp32: it is cheap, and close choices differ in the third digit.
        self.encoder = pack_linears(SentenceTransformer(source, revision=revision, device=str(pick_device(spec))))

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        """Cosine similarities, not log-probabilities."""
        texts = sorted({text for query in queries for text in (query.text, *query.choices)})
        embedded = self.encoder.encode(texts, batch_size=128, normalize_embeddings=True, show_progress_bar=False)
        vectors = dict(zip(texts, embedded, strict=True))
        return [Reply(scores=tuple(float(vectors[q.text] @ vectors[choice]) for choice in q.choices)) for q in queries]
