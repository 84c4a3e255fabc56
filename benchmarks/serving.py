"""A bounded load test of `serve run`, on loopback.

    python benchmarks/serving.py speed QUESTIONS   # beside the batch path and a plain FastAPI wrapper of stock models
    python benchmarks/serving.py soak              # memory over 2,000 requests, then overload, on tiny models

Every timed question is about a photo that the server has not seen, unless it is a follow-up. All contenders are timed
with their models loaded, one after another.
"""

import base64
import io
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import typer
from PIL import Image

from colavision import examples
from colavision.inputs.content import read_bytes
from colavision.inputs.questions import read_questions
from colavision.records import Question

app = typer.Typer(add_completion=False)
Body = dict[str, Any]


class Load(NamedTuple):
    responses: list[httpx.Response]
    latencies: list[float]
    rate: float  # requests a second


def load(client: httpx.Client, bodies: list[Body], clients: int) -> Load:
    """Each client sends its next request when it has its answer."""
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        responses = list(threads.map(lambda body: client.post("/v1/answer", json=body), bodies))
    seconds = time.perf_counter() - start
    return Load(responses, [response.elapsed.total_seconds() for response in responses], len(bodies) / seconds)


def timed(label: str, client: httpx.Client, bodies: list[Body], clients: int) -> Load:
    result = load(client, bodies, clients)
    for response in result.responses:
        response.raise_for_status()
    p50, p95 = np.percentile(result.latencies, [50, 95])
    print(f"| {label} | {clients} | {len(bodies)} | {p50:.2f} | {p95:.2f} | {result.rate:.3f} |", flush=True)
    return result


def as_body(question: Question) -> Body:
    images = [base64.b64encode(read_bytes(picture)).decode() for picture in question.pictures]
    return {"images": images, "question": question.text, "choices": question.choices}


@contextmanager
def serving(*command: str) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    """`{}` in the command stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"RAY_ADDRESS": "local", "COLAVISION_API_KEY": ""}
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, limits=limits, trust_env=False) as client,
    ):
        arguments = [part.replace("{}", str(port)) for part in command]
        process = psutil.Popen(arguments, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while not is_ready(client):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(1)
            yield client, process
        finally:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                process.terminate()
                psutil.wait_procs([process], timeout=10)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").status_code == 200
    return False


def serve_run(config: str) -> Any:
    command = str(Path(sys.executable).with_name("serve"))
    return serving(command, "run", "serve_apps.cola:app", f"config={config}", "port={}")


def batch_path(config: str, questions: list[Question]) -> tuple[list[str | None], float]:
    """The batch job's code at its best: warm, in one process, and with no Ray beside it."""
    from colavision import Cola

    with tempfile.TemporaryDirectory() as cache:
        cola = Cola(config, cache=cache)
        list(cola.answer(examples.QUESTIONS, limit=4))
        start = time.perf_counter()
        predictions = [row.prediction for row in cola.answer(questions)]
        return predictions, len(questions) / (time.perf_counter() - start)


@app.command()
def speed(questions: Path, config: str = "cola-cpu", scale: float = 1.0, peer_dtype: str = "bf16") -> None:
    """QUESTIONS needs 96 different photos at scale 1. The peer runs cola-cpu; `--peer-dtype none` skips it."""
    sizes = {clients: max(1, round(count * scale)) for clients, count in ((1, 8), (8, 24), (32, 64))}
    fresh = iter({question.pictures: question for question in read_questions(questions) if not question.error}.values())
    sets = {clients: list(islice(fresh, count)) for clients, count in sizes.items()}
    if len(sets[32]) < sizes[32]:
        sys.exit(f"{questions} has fewer than {sum(sizes.values())} different photos. Lower --scale.")
    bodies = {clients: list(map(as_body, asked)) for clients, asked in sets.items()}
    # Other rows' questions, so that a follow-up is as long as a first question.
    follow_ups = [other | {"images": body["images"]} for body, other in zip(bodies[1], bodies[8], strict=False)]

    print("| Server | Clients | Requests | p50 s | p95 s | Questions/s |\n| --- | --- | --- | --- | --- | --- |")
    with serve_run(config) as (client, _):
        first = timed("Serve", client, bodies[1], 1)
        again = timed("Serve, follow-ups", client, follow_ups, 1)
        timed("Serve", client, bodies[8], 8)
        busy = timed("Serve", client, bodies[32], 32)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        expected, batch_rate = process.submit(batch_path, config, sets[32]).result()
    print(f"| Batch path | | {len(expected)} | | | {batch_rate:.3f} |", flush=True)
    if peer_dtype != "none":
        with serving(sys.executable, __file__, "peer", "{}", peer_dtype) as (client, _):
            load(client, bodies[1][:1], 1)
            plain = timed("Plain FastAPI", client, bodies[32][: sizes[1]], 1)
        print(f"\nThroughput against the plain wrapper: {busy.rate / plain.rate:.2f}x (goal: 2x)", end="")
    same = sum(response.json()["prediction"] == text for response, text in zip(busy.responses, expected, strict=True))
    print(f"\nThroughput against the batch path: {busy.rate / batch_rate:.0%} (goal: 80%)")
    print(f"Follow-up against a first question: {np.median(again.latencies) / np.median(first.latencies):.0%} (< 50%)")
    print(f"Answers equal to the batch path's: {same} of {len(expected)}")


def megabytes(process: psutil.Process) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for member in process.children(recursive=True):
        with suppress(psutil.Error):
            replica = "".join(member.cmdline()).partition("ServeReplica:default:")[2].partition(".")[0].strip()
            sizes[replica or "Ray"] += member.memory_info().rss // 10**6
    return {"all": sizes.total(), **sizes}


@app.command()
def soak(requests: int = 2000) -> None:
    """Memory as the requests go by, and then four times as many clients as the queue holds."""

    def bodies(numbers: range) -> list[Body]:
        made = []
        for number in numbers:
            pixels = np.random.default_rng(number).integers(0, 256, (96, 96, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
            image = base64.b64encode(file.getvalue()).decode()
            made.append({"images": [image], "question": f"What is number {number}?", "choices": ["a cat", "a dog"]})
        return made

    with serve_run("tiny") as (client, process):
        step = requests // 5
        for start in range(0, 5 * step, step):
            result = load(client, bodies(range(start, start + step)), 16)
            statuses = Counter(response.status_code for response in result.responses)
            print(f"After {start + step} requests {dict(statuses)}, MB resident: {megabytes(process)}", flush=True)
        responses = load(client, bodies(range(requests, requests + 256)), 256).responses
    answered = sum(response.status_code == 200 and response.json()["error"] is None for response in responses)
    refused = sum(response.status_code in (429, 503) and "retry-after" in response.headers for response in responses)
    print(f"Overload: {answered} answered, {refused} refused with Retry-After, {256 - answered - refused} lost")


@app.command(hidden=True)
def peer(port: int, dtype: str) -> None:
    """One request at a time over stock transformers."""
    import uvicorn
    from fastapi import FastAPI
    from stock_cola import StockCola

    api, model, lock = FastAPI(), StockCola(dtype), threading.Lock()
    api.get("/readyz")(lambda: {})

    @api.post("/v1/answer")
    def answer(body: Body) -> Body:
        image = Image.open(io.BytesIO(base64.b64decode(body["images"][0]))).convert("RGB")
        with lock:
            return {"prediction": model.answer([body | {"image": image}])[0]}

    uvicorn.run(api, host="127.0.0.1", port=port)


if __name__ == "__main__":
    app()
