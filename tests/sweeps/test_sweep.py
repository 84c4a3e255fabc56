"""What a sweep chooses, reports and refuses, on models whose accuracy is known."""

import csv
import json
import time
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
import torch
import typer
import yaml

from actors.cluster import Capacity
from colavision.api import Cola
from colavision.config import ModelSpec, load_config
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from colavision.models import runner
from colavision.models.features import FeatureCache
from colavision.records import Call, Query, Reply, Task
from ray_jobs.run_sweep import sweep
from tune_spaces.scoring import _cold_seconds
from tune_spaces.space import load_space
from tune_spaces.sweep import trial_pool
from tune_spaces.tasks import make_tasks
from tune_spaces.trials import make_trials

RIGHT = "coordinator.options.right"


@pytest.fixture
def run(tmp_path, scripted, data):
    def run(space, questions=None, **options):
        (tmp_path / "mine.yaml").write_text(space if isinstance(space, str) else yaml.safe_dump(space, sort_keys=False))
        options = {"config": scripted.config, "train": [data.train], "out": str(tmp_path / "out")} | options
        status = 0
        try:
            sweep(str(tmp_path / "mine.yaml"), questions or [data.val], **options)
        except typer.Exit as end:
            status = end.exit_code
        return status, json.loads((tmp_path / "out/sweep.json").read_text())

    return run


def column(report, key):
    return [trial.get(key) for trial in report["trials"]]


@pytest.mark.ray
def test_on_tune_clues_and_models_are_shared_and_a_dead_trial_sinks_no_other(local_ray, run, scripted, capsys):
    variants = {name: {"coordinator.options.fault": name} for name in ("crash", "setup")}
    variants |= {f"{shots}-{right}": {"shots": shots, RIGHT: right} for shots in (0, 2) for right in (4, 10)}
    status, report = run({"variants": variants})
    assert status == 1 and column(report, "score") == [None, None, 20, 50, 30, 60]
    assert "died" in report["trials"][0]["problem"] and "weights are missing" in capsys.readouterr().out
    assert column(report, "expert_calls")[2:] == [0] * 4 and column(report, "other_calls")[2:] == [20] * 4
    events = scripted.events()
    assert report["extracted"] == {"One": 2 * (20 + 2)} == {"One": events.count("Expert call")}
    assert [events.count(it) for it in ("Expert load 0", "Coordinator load 4", "Coordinator load 10")] == [1, 1, 1]


def test_the_best_is_chosen_confirmed_and_written_as_a_config(without_ray, run, data, tmp_path):
    status, report = run({"grid": {RIGHT: [2, 14, 6], "shots": [0, 1]}}, confirm=[data.test], limit=16)
    assert status == 0 and column(report, "score") == [12.5, 18.75, 87.5, 93.75, 37.5, 43.75] and report["best"] == 3
    best = report["trials"][3]
    assert best["interval"][0] < 93.75 <= best["interval"][1] and 0 < best["gain"]["interval"][0] < 81.25
    assert column(report["confirmation"], "name") == [f"{RIGHT}=2, shots=0", f"{RIGHT}=14, shots=1"]
    assert "On test" in report["verdict"] and not report["notes"]
    out = tmp_path / "out"
    assert [it.prediction for it in Cola(out / "best.yaml").answer(data.test)] == ["a"] * 15 + ["b"] * 5
    rows = list(csv.DictReader((out / "trials.csv").read_text("utf-8-sig").splitlines()))
    assert [(row[RIGHT], row["shots"], row["score"]) for row in rows][3] == ("14", "1", "93.75")
    assert (out / "sweep.html").read_text().count("<svg") == 2 and (out / "scores.png").read_bytes()[1:4] == b"PNG"


def test_an_interrupted_sweep_resumes_with_the_same_scores_and_costs(without_ray, run, scripted, monkeypatch):
    space = {"grid": {RIGHT: [2, 4, 6]}}

    def interrupt(message):
        if message.startswith("Trial 2"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ray_jobs.run_sweep.say", interrupt)
        run(space)
    _, resumed = run(space)
    assert column(resumed, "other_calls") == [0, 0, 20] and column(resumed, "score") == [10, 20, 30]
    events = scripted.events()
    _, again = run(space)
    assert scripted.events() == events and column(again, "seconds") == column(resumed, "seconds")


def test_cost_counts_a_pictures_encoding_once_whichever_reply_it_was_timed_with(photos, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)

    def encode(images):
        clock.now += 10 * len(images)
        return images

    def reply(queries):
        features([query.pictures[0] for query in queries])
        clock.now += len(queries)
        return [Reply() for _ in queries]

    features = FeatureCache(lambda image: image, encode, torch.device("cpu"))
    monkeypatch.setattr(runner, "load_model", lambda _: SimpleNamespace(score=reply, caption=reply, answer=reply))
    models = {"One": ModelSpec(kind="chat")}
    calls = [Call("One", task, Query(pictures=(photo,))) for task in get_args(Task) for photo in photos[:2]]
    replies = list(zip(calls, runner.Runner(models["One"])(calls), strict=True))
    assert [_cold_seconds(dict(replies[skipped:]), models) for skipped in (0, 2, 4)] == [26, 24, 22]


def test_cost_counts_an_exemplar_and_its_clues_once(without_ray, run, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("colavision.models.runner.time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
    _, report = run({"set": {"experts.One.batch_size": 1, "coordinator.batch_size": 1}, "grid": {"shots": [0, 2]}})
    assert column(report, "seconds") == [3, 3 + 2 * 2 / 20]  # a caption, an answer and the coordinator's: a second each


def test_a_bad_expert_setting_or_row_loses_nothing_else(without_ray, run, data, scripted, tmp_path):
    rows = Path(data.val).read_text().replace("Question 0 ", "Question 0 unreadable ").replace("val1.png", "gone.png")
    (tmp_path / "rows.jsonl").write_text(rows)
    variants = {"good": {}, "broken": {"experts.One.options.fault": "setup"}, "=<b>typo": {"shot": 1}}
    variants["other"] = {"experts.One.seed": 1}
    options = {"images": [str(Path(data.val).parent)], "confirm": [data.val]}
    status, report = run({"set": {RIGHT: 10}, "variants": variants}, [str(tmp_path / "rows.jsonl")], **options)
    assert status == 1 and column(report, "score") == [40, None, None, 40]
    assert column(report, "failed_rows") == [2, None, None, 2] and column(report, "expert_calls") == [0, None, None, 0]
    assert "shot: no such setting" in report["trials"][2]["problem"] and "shares 19 picture(s)" in report["notes"][0]
    assert "<b>typo" not in (tmp_path / "out/sweep.html").read_text()
    assert "'=<b>typo" in (tmp_path / "out/trials.csv").read_text()


def test_each_file_is_scored_with_its_own_exemplars(without_ray, run, data, scripted, tmp_path):
    _, report = run({"grid": {"shots": [1]}}, [data.val, data.test], train=[data.train, data.val])
    assert list(report["trials"][0]["by_file"]) == ["val", "test"] and report["trials"][0]["score"] == 5
    tasks = make_tasks([data.val, data.test], [data.train, data.val])
    (trial,) = make_trials(load_space(str(tmp_path / "mine.yaml")), scripted.config, None, tasks)
    assert [panel.config.exemplars for panel in trial.panels] == [data.train, data.val]


def test_a_benchmarks_own_file_serves_as_exemplars(shared):
    file, images = str(shared / "data/official/aokvqa/aokvqa_v1p0_val.json"), str(shared / "data/coco")
    (task,) = make_tasks([file], [file], datasets=["aokvqa"], images=[images])

    panel = Panel(
        load_config("tiny", {"shots": 2, "method": "direct", "experts.BLIP": None} | task.train.as_exemplars())
    )
    query = next(panel.answer(task.questions.questions[0]))[0].query
    solved = {(it.text, it.answer) for it in task.train.read()}
    assert len(query.shots) == 2 and {(shot.text, answer) for shot, answer in query.shots} <= solved


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ("grids: {shots: [1]}", {}, "mine.yaml: grids: no such key"),
        ("grid: {shots: 1}", {}, "grid.shots: Input should be a valid list"),
        ("grid: [", {}, "not valid YAML"),
        ("", {}, "must hold `grid`"),
        ("grid: {shot: [1, 2]}", {}, "No trial succeeded.*shot: no such setting"),
        ("grid: {shots: [0, 1]}", {"train": None}, "as --train"),
        ("set: {finetune: true}", {"train": None}, "as --train"),
        ("set: {panel: some}", {}, "panel: Input should be 'all'"),
        ("variants: {a: {shots: 1}}\ngrid: {shots: [2]}", {}, "varies shots twice"),
        ("variants: {a: {}}", {"variant": ["b"]}, "no variant 'b'. It has: a"),
        ("sample: {seed: {loguniform: [0, 1]}}", {}, "sample.seed needs two numbers"),
        ("sample: {seed: {randint: [0, 9]}}\nsamples: 1000000000", {}, "the limit is 1,000"),
        ("{}", {"grid": ["shots=2"]}, "needs a list"),
        ("{}", {"confirm": ["a", "b"]}, "Give --confirm once"),
        ("{}", {"confirm": ["nowhere.jsonl"]}, "does not exist"),
    ],
)
def test_a_mistake_is_named_before_any_model_runs(without_ray, run, scripted, space, options, message):
    with pytest.raises(ColaError, match=message):
        run(space, **options)
    assert not scripted.events()


def test_the_command_line_narrows_a_space():
    size = load_space("size").narrowed(["finetune=false"], ["coordinator.model=[org/a, org/b]"])
    assert [list(point.labels.values()) for point in size.points()] == [
        [variant, model] for variant in ("0-shot", "2-shot") for model in "ab"
    ]
    assert [it.changes["shots"] for it in load_space("shots-by-size").narrowed(["shots=3"]).points()] == [3] * 3
    assert list(load_space("ablations").narrowed(only=["no-labels"]).variants) == ["full", "no-labels"]


def test_draws_are_seeded_and_paths_are_relative_to_the_space(tmp_path):
    points = load_space("finetuning").points()
    rates = {point.changes["train.learning_rate"] for point in points}
    assert points == load_space("finetuning").points() and len(rates) == 12 and 3e-5 <= min(rates) < max(rates) <= 3e-3
    (tmp_path / "own.yaml").write_text("\ufeffconfig: panel.yaml\ngrid: {exemplars: [a.jsonl]}")
    space = load_space(str(tmp_path / "own.yaml"))
    assert (space.config, space.grid["exemplars"]) == (str(tmp_path / "panel.yaml"), [str(tmp_path / "a.jsonl")])


@pytest.mark.parametrize(
    ("capacity", "share", "expected"),
    [
        (Capacity(2, 0, 2, 0), None, (2, 0, 1)),
        (Capacity(32, 0, 32, 0), None, (8, 0, 4)),
        (Capacity(16, 2, 16, 2), None, (2, 1, 2)),
        (Capacity(16, 1, 16, 1), 0.25, (2, 0.25, 4)),
    ],
)
def test_trials_take_the_coordinators_share_of_the_cluster(scripted, data, capacity, share, expected):
    space = load_space("ablations").narrowed([f"coordinator.gpus={json.dumps(share)}"])
    trials = make_trials(space, scripted.config, None, make_tasks([data.val]))
    assert trial_pool(trials, capacity)[1:] == expected
