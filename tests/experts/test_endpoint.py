import base64
import io
import logging
import math
import subprocess
import sys
import threading
import time

import pytest
from PIL import Image

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.experts.endpoint_client import Client
from colavision.models.runner import Runner, load_model
from colavision.records import Call, Query, Reply

KEY = "sk-test-0123456789"
ASK = [Query("Why?")]
PICK = [Query("Which?", choices=("red", "green", "blue"))]


def spec(url, **options):
    return ModelSpec(kind="endpoint", model="some-model", options={"base_url": url, "retries": 2, **options})


def connect(api, **options):
    return load_model(spec(api.url, **options))


def in_turn(*responses):
    remaining = iter(responses)
    return lambda body: next(remaining)


def test_a_coordinator_prompt_and_its_exemplars_are_sent_as_they_are(api):
    api.respond = lambda body: api.says(" cat\n", {"cat": -0.5}, "length")
    (reply,) = connect(api, request={"reasoning_effort": "low"}).answer(
        [Query("Q: <image7>", shots=((Query("Q1"), "A1"),))]
    )
    assert (reply.text, reply.confidence, reply.truncated) == ("cat", math.exp(-0.5), True)
    turns = [(message["role"], message["content"]) for message in api.bodies[0]["messages"]]
    assert turns == [("user", "Q1"), ("assistant", "A1"), ("user", "Q: <image7>")]
    assert api.bodies[0].items() >= {"temperature": 0, "max_tokens": 16, "reasoning_effort": "low"}.items()


def test_pictures_are_declared_and_scaled_down(api, photos):
    connect(api, max_side=8).answer([Query("Is <image1> darker?", tuple(photos[:2]))])
    parts = api.bodies[0]["messages"][0]["content"]
    assert [part["type"] for part in parts] == ["text", "image_url", "text", "image_url", "text"]
    assert "Is image 1 darker?" in parts[-1]["text"]
    assert max(Image.open(io.BytesIO(base64.b64decode(parts[1]["image_url"]["url"].split(",")[1]))).size) == 8


def test_choices_are_scored_by_their_letters(api):
    api.respond = lambda body: api.says("B", {"B": math.log(0.5), " B": math.log(0.25), "A": -2.0, "The": -5.0})
    shot = Query("Earlier?", choices=("x", "y"))
    (reply,) = connect(api).score([PICK[0]._replace(shots=((shot, "y"),))])
    assert reply.scores == pytest.approx((-2.0, math.log(0.75), -5.0))
    assert api.bodies[0]["messages"][1]["content"] == "B"
    assert "C. blue" in api.bodies[0]["messages"][2]["content"]
    api.respond = lambda body: api.says("The second", {"The": -0.1, "A": -4.0})
    assert connect(api).score(PICK)[0].scores == ()


def test_a_server_that_ignores_logprobs_is_asked_for_scores_once(api):
    api.respond = lambda body: api.says("B")
    endpoint = connect(api)
    assert [endpoint.score(PICK)[0].scores for _ in range(3)] == [()] * 3
    assert len(api.bodies) == 1
    assert endpoint.answer(ASK)[0].confidence is None


def test_refused_parameters_are_learned(api):
    def strict(body):
        if "max_tokens" in body:
            return api.fails(400, "Unsupported parameter", param="max_tokens", code="unsupported_parameter")
        if "logprobs" in body or "top_logprobs" in body:
            return api.fails(403, "You are not allowed to request logprobs from this model")
        return api.fails(400, "'temperature' does not support 0") if "temperature" in body else api.says("fine")

    api.respond = strict
    endpoint = connect(api)
    assert (endpoint.score(PICK)[0], endpoint.answer(ASK)[0].text) == (Reply(), "fine")
    assert len(api.bodies) == 5
    assert api.bodies[-1].keys() == {"model", "messages", "max_completion_tokens"}


def test_a_rows_fault_that_mentions_a_parameter_changes_no_later_request(api):
    endpoint = connect(api)
    api.respond = lambda body: api.fails(400, "Cannot process 'what is the temperature?'")
    assert "400" in endpoint.answer(ASK)[0].error
    api.respond = api.fingerprint
    endpoint.answer(ASK)
    assert api.bodies[-1]["temperature"] == 0


def test_retry_after_is_honoured(api):
    times = []
    respond = in_turn((*api.fails(429), {"Retry-After": "1"}), api.fails(503), api.says("at last"))
    api.respond = lambda body: times.append(time.monotonic()) or respond(body)
    assert connect(api).answer(ASK)[0].text == "at last"
    assert times[1] - times[0] >= 1  # the default first wait is at most half a second


@pytest.mark.parametrize(
    ("response", "requests", "message"),
    [
        ((429, {"error": {"message": "Slow down"}}), 3, "429: Slow down"),
        ((500, b"<html>\nOops</html>"), 3, "500: <html> Oops"),
        ((400, {"error": "Bad image"}), 1, "400: Bad image"),
        ((200, {"choices": []}), 2, "empty reply"),
        ((200, {"choices": [{"message": {"content": None}}]}), 2, "empty reply"),
        ((200, {"choices": [{"message": {"content": " "}, "finish_reason": "length"}]}), 1, "answer_tokens"),
        ((200, b""), 1, "not JSON"),
    ],
)
def test_a_failing_row_leaves_its_neighbours_asked_once(api, response, requests, message):
    api.respond = lambda body: response if body["messages"][0]["content"] == "bad" else api.says("fine")
    replies = Runner(spec(api.url))([Call("x", "answer", Query(text)) for text in ("a", "bad", "c")])
    assert [reply.text for reply in replies] == ["fine", "", "fine"]
    assert message in replies[1].error
    assert len(api.bodies) == 2 + requests


def test_an_empty_reply_is_asked_again(api):
    api.respond = in_turn(api.says(""), api.says("here"))
    assert connect(api).answer(ASK)[0].text == "here"
    api.respond = lambda body: api.says("")
    assert "empty reply" in connect(api).score(PICK)[0].error  # so that it is not cached as "no scores"


def test_a_timeout_is_retried_and_then_fails_the_row(api):
    over = threading.Event()
    api.respond = lambda body: over.wait(60) and api.says("late")
    (reply,) = connect(api, timeout=0.5, retries=1).answer(ASK)
    over.set()
    assert "no reply in 0.5 s" in reply.error
    assert len(api.bodies) == 2


def test_exemplars_go_first_when_the_prompt_is_too_long(api):
    api.respond = lambda body: api.fails(400, "maximum context length") if len(body["messages"]) > 3 else api.says("ok")
    query = Query("Q", shots=((Query("first"), "1"), (Query("second"), "2")))
    assert connect(api).answer([query])[0].text == "ok"
    assert api.bodies[-1]["messages"][0]["content"] == "second"


def test_concurrency_is_reached_and_bounded(api):
    together, active, seen = threading.Barrier(3, timeout=30), [], []

    def respond(body):
        active.append(body)
        together.wait()
        time.sleep(0.05)
        seen.append(len(active))
        active.pop()
        return api.says(body["messages"][0]["content"])

    api.respond = respond
    replies = connect(api, concurrency=3).answer([Query(str(number)) for number in range(9)])
    assert [reply.text for reply in replies] == list("012345678")
    assert max(seen) == 3


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(401, None, "refused the key in MY_KEY"), (404, None, "Check `model`"), (429, "insufficient_quota", "credit")],
)
def test_a_fault_of_every_row_stops_the_job_and_hides_the_key(api, monkeypatch, caplog, status, code, message):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    api.respond = lambda body: api.fails(status, f"No good: {KEY}", code=code)
    with pytest.raises(SetupError, match=message) as raised:
        connect(api, api_key_env="MY_KEY").answer(ASK)
    assert api.headers[0].get_all("Authorization") == [f"Bearer {KEY}"]
    assert KEY not in f"{raised.value} {caplog.text}"
    assert raised.value.__suppress_context__


def test_openais_key_goes_only_to_openai_unless_it_is_named(api, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, KEY)
    connect(api).answer(ASK)
    connect(api, api_key_env="OPENAI_API_KEY").answer(ASK)
    assert [str(headers).count(KEY) for headers in api.headers] == [0, 1]
    # Making a client sends nothing.
    urls = ["https://api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.invalid/v1"]
    assert [Client("model", url, None, 1, 0)._client.api_key == KEY for url in urls] == [True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "password or a query"),
        ({"base_url": f"http://127.0.0.1/v1?key={KEY}"}, "password or a query"),
        ({"base_url": "localhost:8000"}, "must be an address"),
        ({"api_key_env": KEY}, "not the key itself"),
        ({"api_key_env": "COLAVISION_UNSET_KEY"}, "COLAVISION_UNSET_KEY holds no key"),
        ({"api_key": KEY}, "api_key_env"),
        ({"concurrency": 0}, "at least 1"),
    ],
)
def test_bad_options_are_refused_without_showing_a_key(api, options, message):
    with pytest.raises(SetupError, match=message) as raised:
        connect(api, **options)
    assert KEY not in str(raised.value)


def test_a_stopped_server_stops_the_job(api):
    endpoint = connect(api, retries=0)
    api.shutdown()
    api.server_close()
    with pytest.raises(SetupError, match="Cannot reach"):
        endpoint.answer(ASK)


def test_neither_endpoints_nor_sizing_import_torch():
    code = "import sys, colavision.experts.endpoint, colavision.models.sizing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
