"""The loop under Ray Train."""

import json
import os
from pathlib import Path

import pytest
import ray.train
import torch
from training_support import ROWS, exported, recipe_for, settings_for, token_rows, train_here, values, write_rows

from actors import cluster
from actors.cluster import Capacity
from actors.training import fit, lay_out
from colavision.config import load_config
from colavision.config.training import TrainSettings
from colavision.errors import ColaError, SetupError
from colavision.training.cola import ColaRecipe


@pytest.mark.ray
def test_two_workers_of_which_one_is_killed_end_as_one_worker_does(local_ray, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.2")
    killed, reports = tmp_path / "killed", tmp_path / "reports.jsonl"

    class Mortal(ColaRecipe):
        steps = 0

        def loss(self, model, batch):
            self.steps += model.training
            if self.steps == 6 and torch.distributed.get_rank() == 1 and not killed.exists():
                killed.touch()
                os._exit(1)
            return super().loss(model, batch)

    class Recorder(ray.train.UserCallback):
        def after_report(self, run_context, metrics, checkpoint):
            with reports.open("a") as file:
                print(json.dumps(metrics[0]), file=file)

    data, validation = write_rows(ROWS, tmp_path / "t.parquet"), write_rows(token_rows(3, 1), tmp_path / "v.parquet")
    common = {"max_steps": 7, "eval_steps": 5}  # Ray has taken the checkpoint of step 4 once step 5 is reported
    settings, said = settings_for(workers=2, zero_stage=3, checkpoint_steps=4, **common), []
    recipe, out = Mortal(load_config("tiny")), tmp_path / "two"
    two = fit(recipe, data, validation, settings, out, callbacks=[Recorder()], cpus=1.5, say=said.append)
    one = train_here(recipe_for(), settings_for(**common), tmp_path / "one", validation)

    assert "Resuming after step 4." in said
    assert values(two.loss) == pytest.approx(values(one.loss), rel=1e-4)
    torch.testing.assert_close(exported(out), exported(tmp_path / "one"), rtol=0, atol=2e-4)
    reported = [row for row in map(json.loads, reports.read_text().splitlines()) if "validation_loss" in row]
    assert {row["step"]: row["validation_loss"] for row in reported} == dict(two.validation[1:])
    assert not Path(out, "training/checkpoints").exists()

    assert fit(recipe, data, validation, settings, out) == two
    with pytest.raises(ColaError, match=r"train\.learning_rate = 0\.001, but this one has 0\.1"):
        fit(recipe, data, validation, settings.model_copy(update={"learning_rate": 0.1}), out)
    with pytest.raises(ColaError, match="the examples' checksum"):
        fit(recipe, write_rows(ROWS[1:], tmp_path / "t.parquet"), validation, settings, out)


@pytest.mark.ray
def test_a_node_local_output_is_refused_on_a_cluster_that_will_grow(local_ray, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "capacity", lambda: Capacity(64, 8, 32, 4, autoscaling=True))
    with pytest.raises(SetupError, match=r"The output folder .* is on this node only"):
        fit(recipe_for(), write_rows(ROWS, tmp_path / "t.parquet"), None, settings_for(), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_workers_take_every_gpu_and_leave_cpu_for_the_reader():
    assert lay_out(TrainSettings(), Capacity(64, 8, 32, 4), 100)[:2] == (8, True)
    growing = Capacity(64, 8, 32, 4, autoscaling=True)
    assert [lay_out(TrainSettings(), growing, examples).workers for examples in (100, 200_000)] == [1, 8]
    for workers in (1, 2, 3):
        layout = lay_out(TrainSettings(workers=workers), Capacity(2, 0, 2, 0), 100)
        assert 1.8 < layout.cpus * workers < 2
    with pytest.raises(ColaError, match=r"needs 4 GPU\(s\), but the cluster has 2"):
        lay_out(TrainSettings(workers=4), Capacity(8, 2, 8, 2), 100)
