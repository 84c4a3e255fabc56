"""Jobs on a real Ray of several nodes on this machine, whose GPUs are only declared."""

import json
import os
import signal
import subprocess
import sys

import pytest
from toy_models import asked, read_lines, toy_config, toy_questions

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def nodes(ray_env):
    """A head without CPUs, in a process of its own, which adds and removes nodes when told to."""
    process = subprocess.Popen(
        [sys.executable, "-m", "node_keeper"], env=ray_env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def tell(*words):
        print(*words, file=process.stdin, flush=True)
        return next(line for line in process.stdout if line.startswith("done")).removeprefix("done").strip()

    yield tell
    process.communicate(timeout=120)


@pytest.fixture
def cluster(nodes):
    yield nodes
    nodes("clear")


def check_output(folder, count):
    rows = read_lines(folder / "p.jsonl")
    assert [(row["id"], row["prediction"]) for row in rows] == [
        (n, ["red", "green", "blue"][n % 3]) for n in range(count)
    ]


def test_each_expert_gets_its_share_of_a_card(cluster, start_job, tmp_path):
    cluster("add", "one", 4, 2)
    experts = {
        name: {
            "kind": "toy_models:ColourExpert",
            "gpus": gpus,
            "options": {"log": str(tmp_path / f"{name}.log"), "meet": 3},
        }
        for name, gpus in {"A": 1, "B": 0.5, "C": 0.5}.items()
    }
    config = tmp_path / "panel.json"
    config.write_text(json.dumps({"experts": experts, "method": "vote"}))
    assert start_job(toy_questions(tmp_path, 3), config, cluster("address")).wait(240) == 0
    check_output(tmp_path, 3)
    cards = {name: {entry["gpus"] for entry in read_lines(tmp_path / f"{name}.log")} for name in experts}
    assert cards["B"] == cards["C"] != cards["A"] and cards["A"] | cards["B"] == {"0", "1"}


def test_a_job_waits_for_the_autoscaler_uses_new_nodes_and_outlives_a_lost_one(cluster, start_job, until, tmp_path):
    cluster("promise", 2)
    spec, gate = {"gpus": 1, "batch_size": 2}, tmp_path / "gate"
    config = toy_config(tmp_path, method="vote", spec=spec, options={"gate": str(gate)})
    job = start_job(toy_questions(tmp_path, 24), config, cluster("address"))

    def nodes_used():
        return {entry["node"] for entry in read_lines(tmp_path / "A.log") if entry["task"] == "answer"}

    until(lambda: "GPU" in cluster("demand"))
    until(lambda: "A is waiting for a node" in (tmp_path / "stderr").read_text())
    cluster("add", "first", 2, 1)
    until(lambda: nodes_used() == {"first"})
    cluster("add", "second", 2, 1)
    until(lambda: nodes_used() == {"first", "second"})
    cluster("remove", "first")
    gate.touch()
    assert job.wait(240) == 0
    check_output(tmp_path, 24)


def test_an_input_that_kills_its_worker_fails_alone(cluster, start_job, tmp_path):
    cluster("add", "one", 2, 0)
    config, questions = toy_config(tmp_path, method="vote"), toy_questions(tmp_path, 4, row_2="crash")
    assert start_job(questions, config, cluster("address")).wait(240) == 1
    rows = read_lines(tmp_path / "p.jsonl")
    assert [row["prediction"] for row in rows] == ["red", "green", None, "red"]
    assert "crashed the worker" in rows[2]["error"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_driver_keeps_the_old_output_and_its_rerun_resumes(cluster, start_job, until, tmp_path, stop):
    cluster("add", "one", 2, 0)
    gate = tmp_path / "gate"
    config = toy_config(tmp_path, method="vote", spec={"batch_size": 2}, options={"gate": str(gate), "gate_after": 3})
    questions = toy_questions(tmp_path, 12)
    (tmp_path / "p.jsonl").write_text("old")
    job = start_job(questions, config, cluster("address"))
    until(lambda: len(asked(tmp_path / "A.log")) > 6 and list((tmp_path / "clues").glob("v1/answer-*/*.gz")))
    os.kill(job.pid, stop)
    assert job.wait(240) in (130, -signal.SIGKILL)
    assert (tmp_path / "p.jsonl").read_text() == "old"
    assert "Traceback" not in (tmp_path / "stderr").read_text()
    (tmp_path / "A.log").unlink()
    gate.touch()
    assert start_job(questions, config, cluster("address")).wait(240) == 0
    check_output(tmp_path, 12)
    assert len(asked(tmp_path / "A.log")) < 12


def test_a_model_folder_that_other_nodes_lack_is_caught_before_any_work(cluster, start_job, tmp_path):
    cluster("promise", 1)
    (tmp_path / "config.json").write_text("{}")
    config = toy_config(tmp_path, method="vote", spec={"model": str(tmp_path)})
    assert start_job(toy_questions(tmp_path, 1), config, cluster("address")).wait(240) == 2
    assert "is on this node only" in (tmp_path / "stderr").read_text()
    assert not (tmp_path / "A.log").exists()
