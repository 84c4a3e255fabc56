"""The whole job as users run it, with its cache, checkpoints and output on an S3 server."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from colavision.examples import QUESTIONS

JOB = Path(__file__).parents[2] / "ray_jobs/train_cola.py"


@pytest.mark.ray
def test_a_killed_job_resumes_from_s3_and_reports_on_its_export(bucket, ray_env, tmp_path):
    store, credentials = bucket
    rows = [json.loads(line) for line in QUESTIONS.read_text().splitlines()]
    rows = [row | {"image": str(QUESTIONS.with_name(row["image"]))} for row in rows if "rationales" in row]
    broken = rows[0] | {"image": "missing.jpg"}
    for name, part in {"a": rows[:4], "b": [*rows[4:8], broken]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps(row | {"id": n}) for n, row in enumerate(part)))
    changes = ["template.rationale=true", "experts.SmolVLM=null", "train.max_steps=8", "train.checkpoint_steps=2"]
    command = [sys.executable, JOB, "a.jsonl", "b.jsonl", "--config=tiny", "--out=s3://runs/ft"]
    command += ["--cache=s3://runs/clues", *(f"--set={change}" for change in changes)]
    options = {"cwd": tmp_path, "env": ray_env | credentials | {"OMP_NUM_THREADS": "1"}, "text": True}

    def checkpointed():
        with suppress(FileNotFoundError):
            return json.loads(store.cat_file("runs/ft/training/checkpoints/checkpoint_manager_snapshot.json"))[
                "checkpoint_results"
            ]

    first = subprocess.Popen(command, start_new_session=True, **options)
    try:
        deadline = time.monotonic() + 600
        while not checkpointed():
            assert first.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    assert not store.exists("runs/ft/config.json")

    options["env"] |= {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1"}  # each report waits for one such check
    second = subprocess.run(command, capture_output=True, timeout=600, **options)
    assert second.returncode == 1, second.stderr
    assert "Skipped 1 question(s) that failed" in second.stderr and "missing.jpg" in second.stderr
    assert "Resuming after step" in second.stderr and "Traceback" not in second.stderr
    assert "--coordinator s3://runs/ft" in second.stdout
    assert [step for step, _ in json.loads(store.cat_file("runs/ft/report.json"))["training"]["loss"]] == [*range(1, 9)]
    predictions = [json.loads(line) for line in store.cat_file("runs/ft/predictions.jsonl").splitlines()]
    assert predictions and not any(row["error"] for row in predictions)
    record = json.loads(store.cat_file("runs/ft/colavision.json"))["config"]
    assert record["template"]["rationale"] and record["coordinator"]["answer_tokens"] > 16
    assert not store.exists("runs/ft/training/checkpoints")
