"""What every kind of expert promises."""

import math
import re
from pathlib import Path

import pytest

from colavision.clues.plans import ask
from colavision.clues.session import Session
from colavision.config import ModelSpec, load_config
from colavision.errors import SetupError
from colavision.models.runner import Runner
from colavision.records import Call, Picture, Query, Question

SAVED = ["ofa", "instructblip-t5", "instructblip-vicuna", "blip2-t5", "blip2-opt", "qwen3-vl", "internvl"]
PRESET = {"blip": "BLIP", "chat": "SmolVLM"}
KINDS = [*PRESET, *SAVED, "mmicl", "endpoint"]
SAMPLED = [f"{name} top_k" for name in ("blip", "chat", "ofa", "instructblip-vicuna", "endpoint")]
BEAMS = ["blip runners_up", "ofa beams", "instructblip-t5 beams", "instructblip-vicuna beams"]
DECODING = {"": {}, "top_k": {"top_k": 5}, "beams": {"beams": 3}, "runners_up": {"options": {"runners_up": 2}}}


@pytest.fixture
def spec(saved_experts, api):
    def spec(label, **changes):
        name, _, decoding = label.partition(" ")
        if name in PRESET:
            settings = load_config("tiny").models[PRESET[name]].model_dump()
        elif name == "endpoint":
            settings = {"kind": "endpoint", "model": "mock", "options": {"base_url": api.url}}
        elif name == "mmicl":
            settings = saved_experts["instructblip-t5"] | {"kind": "mmicl"}
        else:
            settings = saved_experts[name]
        return ModelSpec(**settings | DECODING[decoding] | changes)

    return spec


def calls_about(first, second, third):
    queries = [
        Query("What color is the shape at the top of this photo?", (first,), ("red", "a light blue", "no")),
        Query("Why?", (second,), ("yes", "no")),
        Query("Is it </s> [SEP] <image> <end_of_utterance> or 图?", (first,), ("<pad>", "b")),
        Query("Why?", (third,), ("yes", "no")),
    ]
    captions = [Call("expert", "caption", Query(pictures=(picture,))) for picture in (first, second, third)]
    return [Call("expert", task, query) for task in ("answer", "score") for query in queries] + captions


def assert_same(replies, expected):
    for reply, other in zip(replies, expected, strict=True):
        assert (reply.text, reply.truncated, reply.error) == (other.text, other.truncated, None)
        assert reply.scores == pytest.approx(other.scores, abs=1e-3)
        assert dict(reply.runners_up) == pytest.approx(dict(other.runners_up), abs=1e-3)
        assert (reply.confidence or 0) == pytest.approx(other.confidence or 0, rel=1e-3, abs=0)


@pytest.mark.parametrize("label", [*KINDS, *SAMPLED, *BEAMS])
def test_the_contract(spec, photos, label):
    calls = calls_about(*photos[:3])
    runner, fresh = Runner(spec(label)), Runner(spec(label))
    batched = runner(calls)

    assert_same([fresh([call])[0] for call in reversed(calls)], batched[::-1])
    for call, reply in zip(calls, batched, strict=True):
        if call.task == "score":
            assert len(reply.scores) == len(call.query.choices) and all(map(math.isfinite, reply.scores))
        else:
            assert 0 < reply.confidence <= 1

    # The second and fourth questions differ only in their picture.
    assert batched[1].confidence != batched[3].confidence
    assert batched[5].scores != batched[7].scores
    assert batched[9].confidence != batched[10].confidence

    broken = Query("What?", (Picture("broken.png", b"not an image", digest="broken"),), ("a", "b"))
    replies = runner([Call("expert", task, broken) for task in ("answer", "score", "caption")] + calls)
    assert all("broken.png" in reply.error for reply in replies[:3])
    assert_same(replies[3:], batched)


@pytest.mark.gpu
@pytest.mark.parametrize("label", [*KINDS[:-1], *SAMPLED[:-1], *BEAMS])
def test_a_gpu_gives_the_replies_of_the_cpu(spec, photos, label):
    calls = calls_about(*photos[:3])
    assert_same(Runner(spec(label))(calls), Runner(spec(label, gpus=0))(calls))
    assert [reply.error for reply in Runner(spec(label, precision="bf16"))(calls)] == [None] * len(calls)


@pytest.mark.parametrize("label", SAMPLED)
def test_another_seed_gives_other_samples(spec, photos, label):
    calls = [call for call in calls_about(*photos[:3]) if call.task != "score"]
    first, second = ([reply.text for reply in Runner(spec(label, seed=seed))(calls)] for seed in (1, 2))
    assert first != second


@pytest.mark.parametrize("name", ["ofa", "instructblip-t5", "blip2-opt"])
def test_a_picture_is_encoded_once_and_overlong_text_fails_alone(spec, photos, name):
    runner = Runner(spec(name))
    replies = runner([*calls_about(*photos[:3]), Call("expert", "answer", Query("why " * 2000, (photos[0],)))])
    assert [bool(reply.error) for reply in replies] == [False] * 11 + [True]
    assert "Shorten it" in replies[-1].error
    assert runner.model.features.encoded == 3


@pytest.mark.ray
def test_saved_folders_give_the_same_replies_through_ray_data(spec, photos, local_ray, tmp_path):
    from actors.extraction import ray_session  # the other tests also run on a GPU machine without Ray

    labels = ["blip runners_up", "ofa beams", "instructblip-vicuna top_k", "endpoint"]  # one of each class
    models = {label: spec(label, cpus=0.5, replicas=1) for label in labels}
    questions = [Question(row, "", tuple(photos[row : row + 3])) for row in (0, 3)]

    def plan(question):
        return ask([call._replace(model=label) for label in labels for call in calls_about(*question.pictures)])

    on_ray = ray_session(models, tmp_path / "ray").run(questions, plan)
    here = Session(models, tmp_path / "here").run(questions, plan)
    for (_, replies), (_, expected) in zip(on_ray, here, strict=True):
        assert len(replies) == 11 * len(labels)
        assert_same(replies, expected)


def test_the_guides_own_expert_runs(photos, tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "experts.md").read_text()
    *_, code, settings = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
    (tmp_path / "my_experts.py").write_text(code)
    (tmp_path / "panel.yaml").write_text(settings)
    monkeypatch.syspath_prepend(tmp_path)
    for threshold, light in ((0, "bright"), (255, "dark")):
        config = load_config(tmp_path / "panel.yaml", [f"experts.Meter.options.threshold={threshold}"])
        replies = Runner(config.models["Meter"])(calls_about(*photos[:3]))
        assert [reply.text for reply in replies] == [light] * 4 + [""] * 4 + [f"a {light} picture"] * 3


def test_an_own_expert_may_annotate_with_names_that_only_a_type_checker_imports(tmp_path, monkeypatch):
    source = "class Typed:\n    def __init__(self, spec: ModelSpec, size: Size = 1):\n        self.size = size\n"
    (tmp_path / "typed_expert.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert Runner(ModelSpec(kind="typed_expert:Typed", options={"size": 2})).model.size == 2
    with pytest.raises(SetupError, match=r"are size: .*'colour'"):
        Runner(ModelSpec(kind="typed_expert:Typed", options={"colour": 2}))
