"""MIC examples written out on Ray Data, where reading and decoding every image is the work."""

import logging
import pickle
from collections.abc import Iterable, Iterator
from itertools import batched

import pyarrow as pa
import ray
import ray.data

from actors import cluster
from colavision.mmicl.building import Builder
from colavision.mmicl.mixing import Draw
from colavision.mmicl.prompts import Example

_BLOCK_ROWS = 512


def build_examples(draws: Iterable[Draw]) -> Iterator[list[Example | str]]:
    """For each draw, in order, its example or why there is none."""
    cluster.connect()
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    dataset = ray.data.from_arrow_refs([ray.put(_packed(list(block))) for block in batched(draws, _BLOCK_ROWS)])
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    built = dataset.map_batches(_build_block, batch_size=None, batch_format="pyarrow")
    for table in built.iter_batches(batch_size=8, batch_format="pyarrow"):
        yield _unpacked(table)


def _build_block(table: pa.Table) -> pa.Table:
    return _packed(list(map(Builder(), _unpacked(table))))


def _packed(items: list) -> pa.Table:
    """One cell for the whole block, so that rows that share a question or an embedded image share its bytes."""
    return pa.table({"block": pa.array([pickle.dumps(items)], pa.large_binary())})


def _unpacked(table: pa.Table) -> list:
    return [item for block in table["block"].to_pylist() for item in pickle.loads(block)]
