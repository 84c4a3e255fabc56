import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(scope="session")
def saved_experts(tmp_path_factory):
    from tiny_experts import tiny_experts

    return tiny_experts(tmp_path_factory.mktemp("experts"))


class MockApi(ThreadingHTTPServer):
    """A chat API on loopback. `respond(body)` gives (status, payload) or (status, payload, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.headers = [], []
        self.respond = self.fingerprint

    @staticmethod
    def says(text, top=None, finish="stop"):
        """A completion. `top` holds the log-probabilities of the first token's alternatives, best first."""
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
        if top:
            options = [{"token": token, "logprob": logprob} for token, logprob in top.items()]
            choice["logprobs"] = {"content": [{**options[0], "top_logprobs": options}]}
        return 200, {"choices": [choice]}

    @staticmethod
    def fails(status, message="", **fields):
        return status, {"error": {"message": message, **fields}}

    def fingerprint(self, body):
        """A reply that depends on everything in the request."""
        number = zlib.crc32(json.dumps(body).encode())
        return self.says(str(number), {"A": -number / 2**32, "B": -2.0, "C": -3.0})

    def handle_error(self, request, address):
        """A client that timed out has hung up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        status, payload, *extra = self.server.respond(body)
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Retry-After": "0.01", **dict(*extra)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def api():
    with MockApi() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
