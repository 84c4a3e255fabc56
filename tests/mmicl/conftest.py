import json

import pytest
from tiny_experts import build_qformer

from colavision.mmicl.assembly import assemble


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Tiny starting models by name. `assembled` has FLAN-T5's real tokenizer."""
    folder = tmp_path_factory.mktemp("mmicl")
    parts = ("tiny:Salesforce/blip-vqa-base", "tiny:google/flan-t5-small")
    assemble(folder / "assembled", *parts, size=32, queries=4, layers=2, width=32)
    build_qformer(folder / "instructblip-t5", "instructblip", "t5")
    build_qformer(folder / "instructblip-vicuna", "instructblip", "llama")
    build_qformer(folder / "blip2-opt", "blip-2", "opt")
    return {path.name: str(path) for path in folder.iterdir()}


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(tmp_path / name)

    return write
