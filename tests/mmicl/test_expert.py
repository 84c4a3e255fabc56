import pytest

from colavision.api import Cola
from colavision.config import ModelSpec, load_config
from colavision.models.runner import Runner
from colavision.records import Call, Picture, Query


@pytest.fixture
def load(models):
    def load(name="assembled", **options):
        short = {"precision": "fp32", "answer_tokens": 3, "caption_tokens": 4}
        return Runner(ModelSpec(kind="mmicl", model=models[name], options=options, **short))

    return load


def scores(runner, query):
    (reply,) = runner([Call("MMICL", "score", query)])
    assert reply.error is None
    return pytest.approx(reply.scores, abs=1e-4)


def exemplars(photos):
    return tuple((Query(f"What is {photo.location[-5]}?", (photo,)), "a shape") for photo in photos)


@pytest.mark.parametrize("name", ["assembled", "instructblip-t5", "instructblip-vicuna", "blip2-opt"])
def test_batched_equals_one_by_one(load, photos, name):
    queries = [
        Query("Is <image1> like <image0>?", tuple(photos[:2]), ("yes", "not at all"), exemplars(photos[3:5])),
        Query("Why?", (photos[2],), ("red", "blue", "no")),
        Query("Which is redder, {image2} or {image0}?", tuple(photos[:3]), ("<image0>", "<image2>")),
        Query("No picture </s> 图 <image>", (), ("a", "b")),
    ]
    calls = [Call("MMICL", task, query) for task in ("answer", "score") for query in queries]
    calls.append(Call("MMICL", "caption", Query(pictures=(photos[0],))))
    runner, fresh = load(name), load(name)

    for call, reply in zip(calls, runner(calls), strict=True):
        (alone,) = fresh([call])
        assert (reply.text, reply.error) == (alone.text, None)
        assert reply.scores == pytest.approx(alone.scores, abs=1e-3)
        assert (reply.confidence or 0) == pytest.approx(alone.confidence or 0, rel=1e-3, abs=0)
        assert len(reply.scores) == len(call.query.choices) if call.task == "score" else reply.confidence > 0


def test_images_their_order_and_references_all_matter(load, photos):
    runner, query = load(), Query("What is <image0>?", tuple(photos[:2]), ("red", "blue"))
    expected = scores(runner, query)
    assert scores(runner, query._replace(pictures=(photos[0], photos[2]))).expected != expected
    assert scores(runner, query._replace(pictures=query.pictures[::-1])).expected != expected
    assert scores(runner, query._replace(text="What is <image1>?")).expected != expected


def test_each_distinct_image_is_encoded_once(load, photos):
    runner, shots = load(), exemplars(photos[:4])
    for photo in photos[4:] * 2:
        runner([Call("MMICL", task, Query("What?", (photo,), ("a", "b"), shots)) for task in ("answer", "score")])
    assert runner.model.features.encoded == 6


def test_overflow_drops_the_first_exemplars_and_never_the_question(load, photos):
    query = Query("What is <image0>?", (photos[0],), ("<image0>", "blue"), exemplars(photos[1:]))
    short = load(prompt_tokens=80)

    assert scores(short, query).expected == scores(load(), query._replace(shots=query.shots[-2:]))
    assert short.model.features.encoded == 3
    (reply,) = short([Call("MMICL", "answer", query._replace(text="why " * 80))])
    assert "the limit is 80" in reply.error


def test_a_bad_row_fails_alone(load, photos):
    queries = [Query("<image1>?", (photos[0],)), Query("What?", (photos[0],)), Query("What?", (Picture("/no.png"),))]
    errors = [reply.error for reply in load()([Call("MMICL", "answer", query) for query in queries])]
    assert "the only image is <image0>" in errors[0]
    assert errors[1:] == [None, "/no.png does not exist."]


def test_alone_with_exemplars_and_as_a_cola_expert(models, photos, write):
    spec = {"kind": "mmicl", "model": models["assembled"], "answer_tokens": 2, "caption_tokens": 2}
    experts = {"experts": {"BLIP": None, "SmolVLM": None, "MMICL": spec}}
    solved = write("solved.jsonl", [{"image": photo.location, "question": "?", "answer": "a"} for photo in photos])
    asked = ([photo.location for photo in photos[:2]], "Which is redder?", ["<image0>", "<image1>"])

    zero, few = (
        Cola("tiny", settings=experts | {"method": "direct", "shots": shots, "exemplars": solved}).ask(*asked)
        for shots in (0, 4)
    )
    clue = Cola("tiny", settings=experts).ask(*asked[:2]).clues["MMICL"]

    assert list(few.probabilities) == asked[2]
    assert few.probabilities != zero.probabilities
    assert clue.caption.startswith("Image 0: ")
    assert clue.answer == Cola("tiny", settings=experts | {"method": "direct"}).ask(*asked[:2]).prediction


def test_the_papers_recipe_is_a_preset():
    train = load_config("mmicl-paper-xxl").train
    assert (train.zero_stage, train.offload, train.epochs, train.learning_rate) == (2, True, 3, 1e-5)
    assert {load_config(name).method for name in ("mmicl", "mmicl-xxl", "mmicl-cpu")} == {"direct"}
