import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from serving import support
from serving.support import Parrot, clip, encoded, metric, parrot_api, parrot_server, png, until

from colavision import Cola
from colavision.inputs import limits

RED, BLUE = encoded(png("red")), encoded(png("blue"))


def ask(client, question="What colour?", headers=None, **fields):
    return client.post("/v1/answer", json={"images": [RED], "question": question} | fields, headers=headers)


def test_every_way_of_sending_gives_the_python_interfaces_row(client):
    expected = Cola(support.parrots()).ask(png(), "What colour?", ["blue", "red"]).as_row()
    assert expected["prediction"] == "red"
    fields = {"question": "What colour?", "choices": ["blue", "red"]}
    wrapped = "\n".join(RED[at : at + 20] for at in range(0, len(RED), 20))
    responses = [
        *(ask(client, images=[image], **fields) for image in (RED, wrapped, encoded(png(), "image/png"))),
        client.post("/v1/answer", json={"image": RED, **fields}),
        client.post("/v1/answer", data=fields, files={"images": ("a.png", png())}),
        client.post("/v1/answer", data=fields | {"choices": "blue|red"}, files={"image": ("a.png", png())}),
    ]
    assert [response.json() for response in responses] == [expected] * 6
    assert ask(client, id="mine").json()["id"] == "mine"


def test_several_images_and_a_video(client):
    assert ask(client, images=[RED, BLUE]).json()["clues"]["A"]["caption"] == (
        "Image 0: a red square. Image 1: a blue square."
    )
    video = clip("blue")
    responses = [
        ask(client, images=[], video=encoded(video)),
        ask(client, images=[encoded(video, "video/mp4")]),
        client.post("/v1/answer", data={"question": "What colour?"}, files={"images": ("a.MP4", video)}),
    ]
    assert [response.json()["clues"]["B"]["caption"] for response in responses] == ["a blue square"] * 3


def test_bad_requests_are_refused_before_any_model(photos):
    cases = [
        ({"question": " "}, "empty"),
        ({"question": "?" * (limits.MAX_QUESTION_CHARACTERS + 1)}, "limit is 10,000"),
        ({"question": None}, "question: "),
        ({"images": []}, "no image"),
        ({"images": [RED] * 65}, "at most 64"),
        ({"images": [RED, encoded(b"text")]}, "Image 1 is not an image"),
        ({"images": [encoded(png(size=(800, 800)))] * 2}, "1.3 megapixels, and the limit is 1"),
        ({"choices": ["one"]}, "only one choice"),
        ({"choices": list(range(257))}, "at most 256"),
        ({"choices": ["a", "b" * 2001]}, "limit is 2,000"),
        ({"choice": ["a", "b"]}, "choice: no such field"),
        ({"video": encoded(clip())}, "Send the video alone"),
        ({"images": [], "video": encoded(clip()[:200])}, "The video is damaged"),
        ({"images": [], "video": RED}, "not a video"),
    ]
    with parrot_server(max_megapixels=1) as client:
        for fields, cause in cases:
            response = ask(client, **fields)
            assert (response.status_code, cause in response.json()["error"]) == (422, True), response.text
        assert "Invalid JSON" in client.post("/v1/answer", content=b"{").json()["error"]
        assert "unknown field" in client.post("/v1/answer", files={"photo": png()}).json()["error"]
        assert client.post("/v1/answer", headers={"content-type": "multipart/form-data"}).status_code == 400
    assert not Parrot.batches


def test_text_is_never_a_path_or_url(client, photos):
    path = photos[0].location
    for text in (path, f"file://{path}", f'["{path}"]', str(client.base_url.join("examples/cat.jpg"))):
        part = {"type": "image_url", "image_url": {"url": text}}
        for response in (
            ask(client, images=[text]),
            ask(client, images=[], video=text),
            client.post("/v1/answer", data={"question": "?"}, files={"image": (None, text)}),
            client.post("/v1/answer", data={"question": "?"}, files={"image": (text, b"")}),
            client.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": [part]}]}),
        ):
            assert response.status_code == 422
    assert not Parrot.batches


def test_a_large_body_is_refused_whether_or_not_it_says_its_length():
    with parrot_server(max_body_megabytes=0.01) as client:
        for content in (b" " * 10_001, iter([b" " * 6000] * 2)):
            response = client.post("/v1/answer", content=content)
            assert (response.status_code, "0.01 MB" in response.json()["error"]) == (413, True)
        assert ask(client).status_code == 200


def test_a_follow_up_reuses_captions_and_the_cache_is_bounded():
    with parrot_server(cached_replies=5) as client:
        for question in ("What colour?", "What shade?"):
            ask(client, question)
        assert [name for name, task, _ in Parrot.batches if task == "caption"] in (["A", "B"], ["B", "A"])
        assert metric(client, 'colavision_calls_total{model="A",source="cache",task="caption"}') == 1
        for number in range(3):
            ask(client, str(number), images=[BLUE])
        ask(client)
        assert metric(client, 'colavision_calls_total{model="A",source="model",task="caption"}') == 3
        for stage in ("read", "A", "coordinator", "total"):
            assert metric(client, f'colavision_stage_seconds_count{{stage="{stage}"}}') == 6


def test_overload_is_refused_and_accepted_requests_are_answered_whatever_their_neighbours():
    with parrot_server(max_pending=6) as client, ThreadPoolExecutor(6) as threads:
        Parrot.gate.clear()
        first = threads.submit(ask, client, "first")
        until(lambda: len(Parrot.batches) == 2)
        cut_short = encoded(png(size=(300, 300))[:-200])
        bad = [threads.submit(ask, client, images=[cut_short]), threads.submit(ask, client, "unsupported")]
        good = [threads.submit(ask, client, str(number), images=[BLUE]) for number in range(3)]
        until(lambda: metric(client, 'colavision_calls_total{model="B",source="model",task="answer"}') == 6)
        refused = ask(client)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert client.get("/readyz").status_code == 503
        Parrot.gate.set()
        assert [future.result().json()["prediction"] for future in (first, *good)] == ["red", "blue", "blue", "blue"]
        assert [future.result().status_code for future in bad] == [422, 500]
        assert "cut short" in bad[0].result().json()["error"]
        assert metric(client, "colavision_pending") == 0
        assert metric(client, 'colavision_requests_total{route="answer",status="429"}') == 1
        assert client.get("/readyz").json() == {"ready": True, "models": {"A": True}}


def test_a_timeout_frees_the_place():
    with parrot_server(timeout=0.3, max_pending=1) as client:
        Parrot.gate.clear()
        assert [ask(client).status_code for _ in range(2)] == [504, 504]


def test_without_a_key_only_this_machines_own_pages_and_programs_may_ask(client):
    own = str(client.base_url).rstrip("/")
    for headers in ({"origin": own}, {"host": "localhost:8000"}, {"host": "[::1]:8000"}):
        assert ask(client, headers=headers).status_code == 200
    for headers in (
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": "other.example", "origin": "http://other.example"},
        {"host": "127.0.0.1.other.example"},
    ):
        assert ask(client, headers=headers).status_code == 403

    async def from_elsewhere():
        transport = httpx.ASGITransport(parrot_api(), client=("192.0.2.1", 1))
        return await httpx.AsyncClient(transport=transport).get("http://localhost/v1/models")

    assert asyncio.run(from_elsewhere()).status_code == 403


@pytest.mark.parametrize("sent", [None, "Bearer wrong", "secret"])
def test_with_a_key_everything_but_the_page_and_probe_needs_it(sent):
    with parrot_server("secret") as client:
        headers = {"authorization": sent} if sent else {}
        assert {client.get(path, headers=headers).status_code for path in ("/metrics", "/v1/models")} == {401}
        assert {client.post(path, headers=headers).status_code for path in ("/v1/answer", "/v1/chat/completions")} == {
            401
        }
        assert {client.get(path).status_code for path in ("/", "/readyz", "/docs")} == {200}
        assert ask(client, headers={"authorization": "Bearer secret", "host": "cola.example"}).status_code == 200


def test_the_openapi_document_is_whole(client):
    response = client.get("/openapi.json")
    document = response.json()
    bodies = document["paths"]["/v1/answer"]["post"]["requestBody"]["content"]
    assert set(bodies) == {"application/json", "multipart/form-data"}
    referred = {part.partition('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert {"Message", "PredictionRow"} <= referred <= document["components"]["schemas"].keys()
