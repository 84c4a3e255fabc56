"""Defaults, steps, splits and the output folder: everything that needs no engine."""

from dataclasses import replace
from itertools import islice
from math import ceil

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from colavision.config import load_config
from colavision.config.training import TrainSettings
from colavision.errors import ColaError
from colavision.models.loading import load_part
from colavision.records import Picture, Question
from colavision.training.batches import parquet_rows, share_out, step_rows
from colavision.training.cola import ColaRecipe
from colavision.training.cola_examples import ExampleMaker
from colavision.training.folder import History, RunFolder
from colavision.training.plan import learning_rate, make_plan
from colavision.training.splits import Example, write_splits

RATES = {"full": 1e-4, "lora": 1e-3}
NUMBERED = pa.schema([("n", pa.int64())])


def plan_for(examples=300, parameters=250e6, workers=1, memory=16e9, **changes):
    sizes = {"examples": examples, "parameters": parameters, "workers": workers, "memory": memory}
    return make_plan(TrainSettings(**changes), RATES, precision="bf16", **sizes)


@pytest.mark.parametrize(
    ("parameters", "workers", "memory", "expected"),
    [
        (250e6, 1, 16e9, ("full", 0)),
        (780e6, 1, 16e9, ("lora", 0)),
        (780e6, 4, 40e9, ("full", 2)),
        (11e9, 8, 80e9, ("full", 3)),
        (11e9, 2, 80e9, ("lora", 2)),
        (11e9, 4, 24e9, ("lora", 3)),
    ],
)
def test_the_default_tuning_and_stage_fit_the_memory(parameters, workers, memory, expected):
    assert plan_for(parameters=parameters, workers=workers, memory=memory)[:2] == expected


def test_few_examples_get_three_epochs_and_many_get_one():
    assert (plan_for(300).batch_size, plan_for(300).steps) == (8, 3 * 38)
    assert (plan_for(200_000).batch_size, plan_for(200_000).steps) == (16, 12_500)


def test_the_rate_warms_up_and_decays_without_reaching_zero():
    chosen, plan = TrainSettings(warmup=0.4), plan_for(max_steps=5, learning_rate=6)
    assert [learning_rate(chosen, plan, step) for step in range(5)] == pytest.approx([3, 6, 6, 4, 2])


def test_the_papers_recipe_keeps_adafactor_away_from_zero():
    paper = load_config("cola-ft").train
    assert (paper.optimizer, paper.learning_rate, paper.batch_size, paper.epochs) == ("adafactor", 1e-4, 16, 1)
    assert plan_for(workers=8, optimizer="adafactor").zero_stage == 0
    with pytest.raises(ColaError, match="ZeRO flattens"):
        load_config("cola-ft", ["train.zero_stage=2"])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 9000), st.integers(1, 40), st.integers(0, 500))
def test_each_epoch_has_every_row_once_and_a_restart_continues_it(count, size, start):
    epoch = ceil(count / size)
    start %= 2 * epoch
    steps = list(islice(step_rows(lambda: range(count), count, size, 0, 0), 2 * epoch))
    for part in (steps[:epoch], steps[epoch:]):
        assert sorted(row for step in part for row in step) == list(range(count))
    assert count < 20 or steps[:epoch] != steps[epoch:]
    assert list(islice(step_rows(lambda: range(count), count, size, 0, start), 2 * epoch - start)) == steps[start:]


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 8))
def test_workers_take_equally_many_passes_and_count_each_row_once(count, size, workers):
    shares = [share_out(range(count), int, size, rank, workers) for rank in range(workers)]
    passes = [each for share in shares for each in share]
    assert len(set(map(len, shares))) == 1
    assert all(1 <= len(rows) <= size for rows, _ in passes)
    assert sorted(row for rows, counted in passes if counted for row in rows) == list(range(count))


def split(digests, folder, **changes):
    examples = (Example({"n": n}, each, n) for n, each in enumerate(digests))
    splits = write_splits(examples, NUMBERED, TrainSettings(**changes), str(folder))
    return splits, [row["n"] for row in parquet_rows(splits.train)]


def test_validation_shares_no_picture_frame_or_crop_with_training(tmp_path):
    digests = [[f"{n % 40}#{n % 8}"] for n in range(200)] + [[f"{n}@(0, 0, 1, 1)", f"{n + 1}"] for n in range(39)]
    splits, train = split(digests, tmp_path)

    def files(numbers):
        return {digest.replace("@", "#").partition("#")[0] for n in numbers for digest in digests[n]}

    assert 24 <= len(splits.held_out) <= 31
    assert [row["n"] for row in parquet_rows(splits.validation)] == splits.held_out
    assert not files(train) & files(splits.held_out)
    assert len(set(train)) + len(splits.held_out) + splits.overlapping == len(digests)
    assert train != sorted(train)


def test_subsets_are_nested_and_keep_the_same_validation(tmp_path):
    digests = [[str(n)] for n in range(100)]
    (few, small), (many, large) = (split(digests, tmp_path, subset=size) for size in (5, 50))
    assert (len(large), small, few.held_out) == (50, large[:5], many.held_out)


def test_questions_about_one_picture_train_with_no_validation(tmp_path):
    splits, train = split([["same"]] * 10, tmp_path)
    assert (splits.validation, len(train)) == (None, 10)


def made(questions, *overrides):
    maker = ExampleMaker(ColaRecipe(load_config("tiny", overrides)))
    rows = [example.row for example in maker.examples((each, each.text) for each in maker.labelled(questions))]
    tokenizer = load_part(AutoTokenizer, maker.recipe.name)
    return maker, [tokenizer.decode(row["answer"], skip_special_tokens=True) for row in rows]


ASKED = Question(1, "What is it?", (Picture("a.png", digest="a"),), answers=("dog", "cat", "cat"))


def test_unusable_questions_are_counted_and_the_rest_kept():
    others = [replace(ASKED, id=2, text="word " * 50), replace(ASKED, answers=()), replace(ASKED, error="no image")]
    maker, targets = made([ASKED, *others], "train.max_tokens=40")
    assert (targets, maker.failed, maker.skipped.total()) == (["cat"], 2, 3)
    assert "id 2: it has 53 tokens, and train.max_tokens is 40" in maker.summary()[0]
    with pytest.raises(ColaError, match=r"No question can be trained on.*no label"):
        made(others[1:])


def test_a_rationale_comes_before_the_answer():
    _, targets = made([replace(ASKED, rationales=("It purrs.",)), ASKED], "template.rationale=true")
    assert targets == ["Rationale: It purrs. The answer is: cat"]


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for location in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ColaError, match="already holds other files"):
            RunFolder(location).claim({})
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("finished", [False, True])
def test_settings_may_change_only_until_there_is_progress(tmp_path, finished):
    run = RunFolder(tmp_path / "out")
    run.claim({"rate": 1})
    run.claim({"rate": 2, "data": "a"})
    if finished:
        run.finish(tmp_path / "nothing", History())
    else:
        (checkpoint := tmp_path / "out/training/checkpoints/checkpoint_1").mkdir(parents=True)
        (checkpoint / "progress.json").touch()
    run.claim({"rate": 2})
    with pytest.raises(ColaError, match="data = a, but this one has b"):
        run.claim({"rate": 2, "data": "b"})
