import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.budget import check_request, plan_waves
from actors.cluster import Capacity
from colavision import ColaError
from colavision.config import ModelSpec

LAPTOP = Capacity(2, 0, 2, 0)


def plan(cluster, batches=100, **specs):
    models = {name: ModelSpec(**{"kind": "chat"} | spec) for name, spec in specs.items()}
    return [[tuple(pool) for pool in wave] for wave in plan_waves(models, dict.fromkeys(models, batches), cluster)]


def test_on_two_cores_experts_take_turns_and_an_endpoint_runs_beside_them():
    assert plan(LAPTOP, A={}, B={}, C={"kind": "endpoint"}) == [[("A", 2, 0, 1), ("C", 0, 0, 1)], [("B", 2, 0, 1)]]


def test_experts_share_one_card_and_fill_many():
    assert plan(Capacity(8, 1, 8, 1), A={}, B={}) == [[("A", 2, 0.5, 1), ("B", 2, 0.5, 1)]]
    assert plan(Capacity(32, 4, 32, 4), A={}, B={}) == [[("A", 2, 1, 2), ("B", 2, 1, 2)]]
    assert plan(Capacity(32, 4, 32, 4), batches=1, A={}) == [[("A", 2, 1, 1)]]


def test_a_request_must_fit_one_node():
    with pytest.raises(ColaError, match="A asks for gpus=2"):
        check_request("A", ModelSpec(kind="chat", gpus=2), Capacity(64, 8, 8, 1))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(1, 4),
    st.integers(1, 64),
    st.integers(0, 4),
    st.lists(st.sampled_from([None, 0, 0.3, 1]), min_size=1, max_size=5),
)
def test_every_model_is_planned_once_and_every_wave_fits(nodes, cpus, gpus, shares):
    cluster = Capacity(nodes * cpus, nodes * gpus, cpus, gpus)
    waves = plan(cluster, **{f"M{at}": {"gpus": share if gpus else None} for at, share in enumerate(shares)})
    assert sorted(name for wave in waves for name, *_ in wave) == [f"M{at}" for at in range(len(shares))]
    for wave in waves:
        assert all(0 < each_cpus <= cpus and each_gpus <= gpus for _, each_cpus, each_gpus, _ in wave)
        assert sum(each * replicas for _, each, _, replicas in wave) <= cluster.cpus + 1e-6
        assert sum(each * replicas for _, _, each, replicas in wave) <= cluster.gpus + 1e-6
