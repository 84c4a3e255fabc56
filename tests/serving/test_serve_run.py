"""The literal command, on the tiny preset."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import openai
import psutil
import pytest
from serving.support import client_for, encoded, free_port, metric, png, same_answers, until

from colavision import Cola, examples
from colavision.inputs.questions import read_questions

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def server(ray_env, tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("serve") / "log"
    command = ["serve", "run", "serve_apps.cola:app", "config=tiny", f"port={port}", "serve.max_pending=32"]
    environment = ray_env | {"OMP_WAIT_POLICY": "PASSIVE", "COLAVISION_API_KEY": ""}
    with log.open("w") as output, client_for(port) as client:
        process = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        try:
            until(lambda: process.poll() is not None or client.get("/readyz").status_code == 200)
            assert process.poll() is None, log.read_text()
            yield client, process
        finally:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                process.send_signal(signal.SIGTERM)
                psutil.wait_procs([process], timeout=10)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def replica(process, name):
    (found,) = (child for child in process.children(recursive=True) if f":default:{name}" in "".join(child.cmdline()))
    return found


def ask(client, question, **options):
    return client.post("/v1/answer", json={"images": [encoded(png())], "question": question}, **options)


def test_served_answers_equal_those_in_process(server):
    client, _ = server

    def served(question):
        fields = {"id": question.id, "question": question.text, "choices": question.choices}
        files = [("images", Path(picture.location).read_bytes()) for picture in question.pictures]
        return client.post("/v1/answer", data=fields, files=files).json()

    questions = list(read_questions(examples.QUESTIONS, limit=12))
    with ThreadPoolExecutor(12) as threads:
        rows = list(threads.map(served, questions))
    for row, prediction in zip(rows, Cola("tiny").answer(questions), strict=True):
        assert row["error"] is None
        assert same_answers(row, prediction.as_row()), (row, prediction)
    assert metric(client, "colavision_batch_size_sum") > metric(client, "colavision_batch_size_count")


def test_it_listens_on_loopback_only(server):
    _, process = server
    sockets = [link for child in process.children(recursive=True) for link in child.net_connections()]
    assert {link.laddr.ip for link in sockets if link.laddr.port == server[0].base_url.port} == {"127.0.0.1"}


def test_the_openai_client_streams_through_the_proxy(server):
    client, _ = server
    content = [
        {"type": "image_url", "image_url": {"url": encoded(png(), "image/png")}},
        {"type": "text", "text": "Hm?"},
    ]
    with openai.OpenAI(base_url=str(client.base_url.join("v1")), api_key="unused") as api:
        chunks = api.chat.completions.create(model="tiny", messages=[{"role": "user", "content": content}], stream=True)
        assert (
            "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ask(client, "Hm?").json()["prediction"]
        )


def test_abandoned_requests_leave_their_neighbours_answered(server):
    client, process = server
    coordinator = replica(process, "coordinator")
    coordinator.suspend()
    with ThreadPoolExecutor(3) as threads:
        try:
            patient = [threads.submit(ask, client, f"Patient {number}?") for number in range(3)]
            with pytest.raises(httpx.ReadTimeout):
                ask(client, "Impatient?", timeout=httpx.Timeout(60, read=3))
            until(lambda: metric(client, "colavision_pending") == 3)
        finally:
            coordinator.resume()
        assert [future.result().status_code for future in patient] == [200] * 3


def test_a_killed_replica_comes_back(server):
    client, process = server
    expert, asked = replica(process, "BLIP"), 'colavision_calls_total{model="BLIP",source="model",task="answer"}'
    before = metric(client, asked)
    expert.suspend()
    with ThreadPoolExecutor(1) as threads:
        caught = threads.submit(ask, client, "Caught in the crash?")
        until(lambda: metric(client, asked) > before)
        assert client.get("/readyz").json()["models"]["BLIP"] is False
        expert.kill()
        # If the router had not yet handed it over, it waits for the new replica.
        assert caught.result().status_code == 200 or "BLIP stopped" in caught.result().json()["error"]
    until(lambda: client.get("/readyz").status_code == 200)
    assert ask(client, "And afterwards?").status_code == 200
    assert replica(process, "BLIP").pid != expert.pid
