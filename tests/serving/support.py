"""A model that needs no torch, and the server's own layers on uvicorn with no Ray."""

import asyncio
import base64
import io
import socket
import threading
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import ClassVar

import httpx
import uvicorn
from PIL import Image

from colavision.config import Config
from colavision.coordinator.panel import Panel
from colavision.errors import SetupError
from colavision.inputs.images import load_image
from colavision.models.base import Model
from colavision.records import Reply
from serve_apps.api import make_api
from serve_apps.batching import Batcher
from serve_apps.driver import Driver
from serve_apps.guards import key_digest

PATIENCE = 240


class Parrot(Model):
    """Names a picture's colour, and as a coordinator says `red` if its prompt shows it. `gate` can hold it up."""

    batches: ClassVar = []
    gate = threading.Event()
    gate.set()  # also in a replica, which no fixture reaches

    def _note(self, task, queries):
        self.batches.append((self.spec.options["name"], task, [query.text for query in queries]))
        assert self.gate.wait(PATIENCE)

    def __init__(self, spec, name):
        super().__init__(spec)

    def caption(self, queries):
        self._note("caption", queries)
        return [Reply(f"a {colour(query.pictures[0])} square") for query in queries]

    def answer(self, queries):
        self._note("answer", queries)
        if any(query.text == "unsupported" for query in queries):
            raise SetupError("This model cannot do that.")
        return [
            Reply(
                colour(query.pictures[0]) if query.pictures else "red" if "red square" in query.text else "blue", 0.75
            )
            for query in queries
        ]

    def score(self, queries):
        self._note("score", queries)
        return [Reply(scores=tuple(-float(at) for at in range(len(query.choices)))) for query in queries]


def colour(picture):
    red, _, blue = load_image(picture).getpixel((0, 0))
    return "red" if red > blue else "blue"


def parrot(name, **settings):
    return {"kind": "serving.support:Parrot", "options": {"name": name}, **settings}


def parrots(**serve):
    experts = {name: parrot(name) for name in ("A", "B")}
    models = {name: parrot(name) for name in ("coordinator", "matcher")}
    return Config(name="parrots", experts=experts, template={"scores": True}, serve=serve, **models)


def png(fill="red", size=(8, 8)):
    Image.new("RGB", size, fill).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def encoded(data, kind=None):
    return (f"data:{kind};base64," if kind else "") + base64.b64encode(data).decode()


def clip(fill="red"):
    import av

    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=8, width=32, height=32)
        for _ in range(16):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32), fill))))
        container.mux(stream.encode())
    return file.getvalue()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError


def client_for(port, **options):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False, **options)


def metric(client, name):
    lines = [line for line in client.get("/metrics").text.splitlines() if line.startswith(name)]
    return sum(float(line.rpartition(" ")[2]) for line in lines)


def parrot_api(key=None, **serve):
    panel = Panel(parrots(**serve))
    batchers = {name: Batcher(spec) for name, spec in panel.models.items()}
    api = make_api(
        Driver(panel, batchers), {"A": lambda: asyncio.sleep(0, Parrot.gate.is_set())}, key and key_digest(key)
    )

    @asynccontextmanager
    async def lifespan(_):
        for batcher in batchers.values():
            await batcher.start([])
        yield

    api.router.lifespan_context = lifespan
    return api


@contextmanager
def parrot_server(key=None, **serve):
    server = uvicorn.Server(uvicorn.Config(parrot_api(key, **serve), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with client_for(listener.getsockname()[1]) as client:
                yield client
        finally:
            Parrot.gate.set()
            server.should_exit = True
            thread.join()


def same_answers(served, expected):
    """Equal, but for the last digits, which depend on a batch's padding."""
    if isinstance(expected, dict):
        return served.keys() == expected.keys() and all(same_answers(served[key], expected[key]) for key in expected)
    return abs(served - expected) < 1e-3 if isinstance(expected, float) else served == expected
