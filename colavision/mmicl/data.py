"""MIC data as Parquet."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from colavision import storage
from colavision.errors import ColaError
from colavision.mmicl.prompts import Example, Passage
from colavision.records import Picture

FORMAT = 1
_FORMAT_KEY = b"colavision.mic.format"

PICTURES = pa.list_(
    pa.struct(
        {
            "location": pa.string(),
            "data": pa.binary(),
            "frame": pa.int32(),
            "box": pa.list_(pa.int32()),
            "digest": pa.string(),
        }
    )
)
_PASSAGE = pa.struct({"text": pa.string(), "pictures": PICTURES})
SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "id": pa.string(),
        "exemplars": pa.list_(_PASSAGE),
        "prompt": _PASSAGE,
        "target": pa.string(),
    },
    metadata={_FORMAT_KEY: str(FORMAT)},
)


def pictures_cell(pictures: Iterable[Picture]) -> list[dict[str, Any]]:
    return [picture._asdict() for picture in pictures]


def cell_pictures(cell: list[dict[str, Any]]) -> tuple[Picture, ...]:
    return tuple(Picture(**item)._replace(box=item["box"] and tuple(item["box"])) for item in cell)


def write_examples(batches: Iterable[list[Example]], location: str) -> None:
    with storage.replacing(location) as file, pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        for batch in filter(None, batches):
            writer.write_table(pa.Table.from_pylist([_as_row(example) for example in batch], SCHEMA))


def check_format(location: str) -> None:
    with storage.reading(location) as file:
        try:
            version = (pq.read_schema(file).metadata or {}).get(_FORMAT_KEY)
        except OSError, pa.ArrowInvalid:
            version = None
    if version is None:
        raise ColaError(
            f"{location} is not MIC data. Make some with: colavision build-mic {location} --out mic.parquet"
        )
    if version.decode() != str(FORMAT):
        raise ColaError(f"{location} has format {version.decode()}, and this release reads {FORMAT}. Build it again.")


def read_examples(location: str) -> Iterator[Example]:
    check_format(location)
    with storage.reading(location) as file:
        for batch in pq.ParquetFile(file).iter_batches(256):
            for row in batch.to_pylist():
                cells = [*row["exemplars"], row["prompt"]]
                passages = tuple(Passage(cell["text"], cell_pictures(cell["pictures"])) for cell in cells)
                yield Example(passages, row["target"], row["source"], row["id"])


def _as_row(example: Example) -> dict[str, Any]:
    *exemplars, prompt = ({"text": text, "pictures": pictures_cell(pictures)} for text, pictures in example.passages)
    return {
        "source": example.source,
        "id": example.id,
        "exemplars": exemplars,
        "prompt": prompt,
        "target": example.target,
    }
