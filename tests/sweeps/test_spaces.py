"""Every shipped space on tiny models, and Tune driving Ray Train."""

from pathlib import Path

import pytest

from actors import cola_training
from colavision.api import Cola
from colavision.clues.session import InProcess, Session
from colavision.config import load_config
from colavision.training.batches import parquet_rows
from colavision.training.folder import RunFolder
from colavision.training.loop import train
from colavision.training.workers import Worker
from tune_spaces import extraction, finetuning
from tune_spaces.space import Space, load_space, space_names
from tune_spaces.sweep import run_sweep
from tune_spaces.tasks import make_tasks
from tune_spaces.trials import make_trials

SIZES = ["coordinator.model=[tiny:google/flan-t5-small, tiny:google/flan-t5-base]"]
# The options that keep each space small, and then its trials and its distinct trained coordinators.
SPACES = {
    "ablations": ({}, 11, 0),
    "ablations-finetuned": ({}, 8, 7),
    "ensembles": ({}, 7, 1),
    "expert-count": ({"axes": ["copies=[3]"]}, 2, 1),
    "expert-subsets": ({}, 3, 0),
    "finetuning": ({}, 2, 2),
    "mmicl-shots": ({"overrides": ["experts.BLIP=null"]}, 4, 0),
    "shots": ({}, 5, 0),
    "shots-by-size": ({"axes": SIZES}, 8, 0),
    "size": ({"axes": SIZES}, 6, 2),
    "training-size": ({"axes": ["train.subset=[2, null]"]}, 2, 2),
    "transfer": ({}, 3, 2),
}


@pytest.fixture(scope="module")
def few(data, tmp_path_factory):
    """Six questions of each training file, and the cache, output folder and loaded experts that all tests share."""
    for location in (data.train, data.test):
        Path(location).with_suffix(".few.jsonl").write_text("\n".join(Path(location).read_text().splitlines()[:6]))
    files = [str(Path(location).with_suffix(".few.jsonl")) for location in (data.train, data.test)]
    return files, str(tmp_path_factory.mktemp("cache")), str(tmp_path_factory.mktemp("out")), InProcess()


@pytest.fixture
def experts_here(few, monkeypatch):
    for module in (extraction, cola_training):
        monkeypatch.setattr(module, "ray_session", lambda models, cache: Session(models, cache, few[3]))


def fit_here(recipe, data, validation, settings, out, **_):
    rows = list(parquet_rows(data))
    return train(recipe, validation, settings, RunFolder(out), Worker(lambda: rows, len(rows)))


def test_no_space_is_left_out():
    assert space_names() == sorted(SPACES)
    assert all(load_config(load_space(name).config) for name in SPACES)


@pytest.mark.parametrize("name", SPACES)
def test_every_space_runs(name, without_ray, experts_here, few, data, monkeypatch):
    monkeypatch.setattr(cola_training, "fit", fit_here)
    monkeypatch.setattr(finetuning, "_Evaluations", lambda: None)
    (training, cache, out, _), (options, trials, coordinators) = few, SPACES[name]
    space = load_space(name).narrowed(**options).narrowed(["train.max_steps=1"]).model_copy(update={"samples": 2})
    files = ([data.val, data.test], training) if name == "transfer" else ([data.val], training[:1])
    report = run_sweep(space, make_tasks(*files, limit=2), out, config="tiny", cache=cache)
    found = [(trial["problem"], trial.get("failed_rows"), trial.get("expert_calls")) for trial in report["trials"]]
    assert found == [(None, 0, 0)] * trials
    assert len({trial["training"]["folder"] for trial in report["trials"] if trial["training"]}) == coordinators
    assert load_config(f"{out}/best.yaml").name == f"{name}: {report['trials'][report['best']]['name']}"


def test_a_cascade_that_settles_early_costs_less(without_ray, experts_here, few, data, tmp_path):
    fitted_for = [f"{name}: {spec.model}" for name, spec in load_config("tiny").experts.items()]
    pool = {"fitted_for": fitted_for, "weights": {"choices": [{"BLIP": 1}, {"BLIP": 1, "coordinator": 1}]}}
    space = Space(name="own", set={"method": "pool", "pool": pool}, grid={"pool.settle_at": [0, 1]})
    report = run_sweep(space, make_tasks([data.val], limit=2), str(tmp_path), config="tiny", cache=few[1])
    early, late = report["trials"]
    assert early["seconds"] < late["seconds"] and early["other_calls"] == 0 < late["other_calls"]
    assert early["expert_calls"] == late["expert_calls"] == early["failed_rows"] == late["failed_rows"] == 0


@pytest.mark.ray
def test_tune_drives_train_and_stops_a_hopeless_trial(local_ray, experts_here, few, data, tmp_path, monkeypatch):
    training, cache, *_ = few
    variants = {
        "learns": {"train.learning_rate": 0.01, "train.max_steps": 2},
        "idles": {"train.learning_rate": 1e-9, "train.max_steps": 60},
    }
    space = Space(name="own", set={"finetune": True, "train.eval_steps": 1}, variants=variants, early_stopping=True)
    tasks = make_tasks([data.val], training[:1], limit=2)
    # Scoring asks for both CPUs, so it starts only if the stopped trial's workers have let go of them.
    report = run_sweep(space, tasks, str(tmp_path), config="tiny", cache=cache)
    learns, idles = report["trials"]
    assert (learns["status"], learns["training"]["steps"], idles["status"]) == ("done", 2, "stopped")
    assert "at step 2," in idles["problem"]
    best = Cola(tmp_path / "best.yaml", cache=cache)
    assert best.config.coordinator.model == learns["training"]["folder"]
    answers = [prediction.prediction for prediction in best.answer(data.val, limit=2)]
    assert 50 * answers.count("a") == learns["score"] and not any(it.computed for it in best.session.usage.values())

    monkeypatch.delattr(finetuning, "_train_all")  # a rerun trains neither again
    again = make_trials(space, "tiny", None, tasks)
    finetuning.finetune(again, str(tmp_path), cache, True, print)
    assert (again[0].training, again[1].problem) == (learns["training"], idles["problem"])
