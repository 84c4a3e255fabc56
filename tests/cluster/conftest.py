import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # tests that a shell runs in the background inherit SIG_IGN


@pytest.fixture
def start_job(ray_env, tmp_path):
    """Starts `colavision answer` in a process group of its own, which ends with the test."""
    jobs = []

    def start(questions, config, address="local"):
        command = [sys.executable, "-m", "ray_jobs.cli", "answer", questions, "--config", config]
        command += ["--out", tmp_path / "p.jsonl", "--cache", tmp_path / "clues"]
        with (tmp_path / "stderr").open("w") as log:
            environment = ray_env | {"RAY_ADDRESS": address}
            options = {"start_new_session": True, "preexec_fn": _heed_ctrl_c}
            jobs.append(subprocess.Popen(command, env=environment, stderr=log, **options))
        return jobs[-1]

    yield start
    for job in jobs:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


@pytest.fixture
def until():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)

    return wait
