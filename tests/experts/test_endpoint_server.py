"""The endpoint kind against `transformers serve`, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from PIL import Image

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.models.runner import load_model
from colavision.records import Picture, Query

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

pytestmark = pytest.mark.real_weights


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("serve") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, "--device", "cpu"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 300
        while True:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def connect(url, model=MODEL, **settings):
    options = {"base_url": url, "timeout": 300, "retries": 1}
    return load_model(ModelSpec(kind="endpoint", model=model, answer_tokens=6, options=options, **settings))


def test_an_expert_sees_its_picture(url, tmp_path):
    Image.new("RGB", (256, 16), "red").save(tmp_path / "strip.png")  # narrow, so the server cuts few tiles
    (reply,) = connect(url).answer([Query("What color is this?", (Picture(str(tmp_path / "strip.png")),))])
    assert "red" in reply.text.lower(), reply


def test_a_coordinator_answers_and_gives_no_scores_where_there_are_none(url):
    query = Query(
        "What is the capital of France?", choices=("Rome", "Paris"), shots=((Query("Capital of Italy?"), "Rome"),)
    )
    coordinator = connect(url)
    assert "Paris" in coordinator.answer([query])[0].text
    (scored,) = coordinator.score([query])
    assert (scored.scores, scored.error) == ((), None)
    assert connect(url, top_k=5).answer([query])[0].error is None


def test_an_unknown_model_stops_the_job(url):
    with pytest.raises(SetupError, match="Check `model`"):
        connect(url, "another-model").answer([Query("Hello?")])
