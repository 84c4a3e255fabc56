import json
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image

from actors import cluster
from colavision.clues.session import InProcess, Session
from colavision.errors import ColaError
from tune_spaces import extraction, scoring, tuner


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three files of 20 questions, each on its own image."""
    folder, chance = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split in ("val", "train", "test"):
        with (folder / f"{split}.jsonl").open("w") as file:
            for number in range(20):
                Image.fromarray(chance.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{split}{number}.png")
                row = {"image": f"{split}{number}.png", "question": f"Question {number} of {split}?"}
                print(json.dumps(row | {"choices": ["a", "b"], "answer": "a"}), file=file)
    return SimpleNamespace(**{file.stem: str(file) for file in folder.glob("*.jsonl")})


@pytest.fixture
def scripted(tmp_path):
    """A config of scripted models, and what they have done so far."""
    log, config = tmp_path / "log", tmp_path / "scripted.yaml"
    log.touch()
    expert, coordinator = (
        {"kind": f"sweeps.scripted:{name}", "options": {"log": str(log)}} for name in ("Expert", "Coordinator")
    )
    tree = {"experts": {"One": expert}, "coordinator": coordinator, "matcher": expert, "method": "cola"}
    config.write_text(yaml.safe_dump(tree))
    return SimpleNamespace(config=str(config), events=lambda: log.read_text().splitlines())


@pytest.fixture
def without_ray(monkeypatch):
    """The sweep's own logic, with its trials and its extraction run in this process."""

    def run_here(function, jobs, shared, finished, **_):
        for number, job in enumerate(jobs):
            try:
                outcome = function(job, shared)
            except ColaError as error:
                outcome = error
            finished(number, outcome)

    monkeypatch.setattr(tuner, "run_on_tune", run_here)
    monkeypatch.setattr(extraction, "ray_session", Session)
    monkeypatch.setattr(scoring, "_models", InProcess())
    monkeypatch.setattr(cluster, "connect", lambda: None)
    monkeypatch.setattr(cluster, "require_shared", lambda *_: None)
    monkeypatch.setattr(cluster, "capacity", lambda: cluster.Capacity(2, 0, 2, 0))
