"""Two processes under each ZeRO stage, against one. They start once, with no compiler to be found."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from training_support import ROWS, exported, recipe_for, settings_for, token_rows, train_here, values, write_rows

from colavision.training.folder import RunFolder

CASES = {
    "0": {"zero_stage": 0},
    "1": {"zero_stage": 1},
    "2": {"zero_stage": 2},
    "3": {"zero_stage": 3},
    "2-offload": {"zero_stage": 2, "offload": True},
    "3-offload": {"zero_stage": 3, "offload": True, "gradient_checkpointing": True},
    "3-lora": {"zero_stage": 3, "tuning": "lora", "gradient_checkpointing": True},
    "2-bf16": {"zero_stage": 2, "precision": "bf16"},
    "3-bf16": {"zero_stage": 3, "precision": "bf16"},
}
RESUMED = ["1", "2-bf16", "3-offload", "3-lora"]
COMMON = {"max_steps": 4, "eval_steps": 2}


def run_cases(folder, rank):
    torch.distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    validation = str(folder / "validation.parquet")
    for name, changes in CASES.items():
        print("case", name, flush=True)
        settings = settings_for(micro_batch_size=1, checkpoint_steps=2 if name in RESUMED else 99, **COMMON, **changes)
        train_here(recipe_for(), settings, folder / name, validation)
        if name in RESUMED:
            train_here(recipe_for(), settings, folder / f"{name}-resumed", validation, folder / f"{name}-2")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero")
    validation = write_rows(token_rows(3, seed=1), folder / "validation.parquet")
    for tuning in ("full", "lora"):
        train_here(recipe_for(), settings_for(tuning=tuning, **COMMON), folder / tuning, validation)
    bare = {"PATH": str(folder), "CXX": "none", "TORCH_EXTENSIONS_DIR": str(folder / "compiled"), "LOCAL_RANK": "0"}
    shared = {"PYTHONPATH": str(Path(__file__).parent.parent), "OMP_NUM_THREADS": "1", "WORLD_SIZE": "2"}
    command = [sys.executable, __file__, str(folder)]
    workers = [subprocess.Popen(command, env=os.environ | bare | shared | {"RANK": rank}) for rank in "01"]
    try:
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_workers_train_as_one_does(runs, name):
    reference = runs / CASES[name].get("tuning", "full")
    one, two = RunFolder(reference).finished(), RunFolder(runs / name).finished()
    rough = "bf16" in name
    assert two.plan["zero_stage"] == CASES[name]["zero_stage"]
    assert values(two.loss) == pytest.approx(values(one.loss), rel=0.02 if rough else 1e-4)
    assert values(two.validation) == pytest.approx(values(one.validation), rel=0.02 if rough else 1e-4)
    if not rough:
        torch.testing.assert_close(exported(runs / name), exported(reference), rtol=0, atol=2e-4)


@pytest.mark.parametrize("name", RESUMED)
def test_shards_resume_exactly(runs, name):
    assert RunFolder(runs / f"{name}-resumed").finished().curves == RunFolder(runs / name).finished().curves
    torch.testing.assert_close(exported(runs / f"{name}-resumed"), exported(runs / name), rtol=0, atol=0)


@pytest.mark.parametrize("name", CASES)
def test_flan_t5s_head_survives(runs, name):
    start = recipe_for().build(torch.float32)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(runs / name, dtype=torch.float32)
    assert (model.lm_head.weight - start.lm_head.weight).abs().max() < 0.02
    assert (model.lm_head.weight - model.shared.weight).abs().mean() > 0.1
    with torch.no_grad():
        before, after = (recipe_for().loss(each, recipe_for().collate(ROWS)).mean() for each in (start, model))
    assert after < before


if __name__ == "__main__":
    run_cases(Path(sys.argv[1]), int(os.environ["RANK"]))
