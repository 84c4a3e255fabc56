import pytest
from serving.support import parrots

from actors.cluster import Capacity
from colavision.config import Template, load_config
from colavision.coordinator.panel import Panel
from colavision.errors import SetupError
from serve_apps import cola, launch
from serve_apps.placement import place
from serve_apps.warmup import warmup_calls


def nodes(count, cpus, gpus=0):
    return Capacity(count * cpus, count * gpus, cpus, gpus)


def test_on_two_cores_every_model_fits_and_uses_both_in_turn():
    for preset in ("cola-cpu", "default-cpu", "mmicl-cpu"):
        placements = place(load_config(preset).models, nodes(1, 2)).values()
        assert sum(placement.cpus for placement in placements) <= 2
        assert {(one.threads, one.takes_turns, one.max_replicas) for one in placements} == {(2, True, 1)}


@pytest.mark.parametrize(("count", "cpus"), [(1, 1), (3, 2), (1, 6), (2, 6), (3, 12), (1, 64)])
def test_one_replica_of_each_model_packs_onto_the_nodes(count, cpus):
    free = [float(cpus)] * count
    for placement in place(load_config("cola-cpu").models, nodes(count, cpus)).values():
        free[free.index(max(free))] -= placement.cpus
    assert min(free) >= -1e-6


def test_with_room_models_run_side_by_side_and_may_grow():
    *large, matcher = place(load_config("paper").models, nodes(4, 16, 1)).values()
    assert [(one.gpus, one.takes_turns, one.max_replicas > 1) for one in large] == [
        (share, False, True) for share in (0.2, 0.1, 0.7)
    ]
    assert (matcher.gpus, matcher.max_replicas) == (0, 1)
    assert sum(one.gpus for one in place(load_config("cola-cpu").models, nodes(1, 4, 1)).values()) == pytest.approx(
        0.99
    )
    with pytest.raises(SetupError, match=r"1\.3 GPUs of this cluster's 1"):
        place(load_config("paper", {"coordinator.gpus": 1}).models, nodes(1, 16, 1))


@pytest.mark.parametrize("captions", [True, False])
def test_the_warm_up_covers_what_the_config_uses(captions):
    config = parrots().model_copy(update={"template": Template(captions=captions)})
    tasks = {name: {call.task for call in calls} for name, calls in warmup_calls(Panel(config)).items()}
    assert {name: "caption" in tasks[name] and "answer" in tasks[name] for name in "AB"} == dict.fromkeys(
        "AB", captions
    )
    assert (tasks["coordinator"], tasks["matcher"]) == ({"answer"}, {"score"})


@pytest.mark.parametrize("method", ["pool", "average", "vote"])
def test_every_method_warms_every_expert(method):
    calls = warmup_calls(Panel(parrots().model_copy(update={"method": method})))
    assert calls["A"] and calls["B"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs an API key"),
        ({"port": "web"}, "not a port"),
        ({"config": "missing"}, "Presets: "),
        ({"serve.timeot": "3"}, "serve.timeot: no such setting"),
    ],
)
def test_a_mistake_is_one_message_before_ray_starts(arguments, cause, monkeypatch):
    monkeypatch.delenv("COLAVISION_API_KEY", raising=False)
    monkeypatch.setattr(launch, "_join_ray", lambda: pytest.fail("Ray was started"))
    with pytest.raises(launch.Mistake, match=cause):
        cola.app({"config": "tiny"} | arguments)
