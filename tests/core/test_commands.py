import json

import pytest
from toy_models import asked, read_lines, toy_config, toy_questions

from colavision import Cola, examples
from colavision.inputs.questions import read_questions


@pytest.mark.ray
def test_ray_answers_as_this_process_does_in_another_order_and_batch_size(local_ray, colavision, tmp_path):
    status, out, _ = colavision(
        "answer", examples.QUESTIONS, "--config", "tiny", "--limit", 9, "--out", tmp_path / "p.jsonl"
    )
    assert (status, out) == (0, "")
    cola = Cola("tiny", cache=tmp_path / "other")
    rows = read_lines(examples.QUESTIONS)[:9]
    for row, batched in reversed(list(zip(rows, read_lines(tmp_path / "p.jsonl"), strict=True))):
        alone = cola.ask(examples.QUESTIONS.with_name(row["image"]), row["question"], row.get("choices", ()))
        assert (batched["id"], batched["prediction"]) == (row["id"], alone.prediction)
        assert batched["confidence"] == pytest.approx(alone.confidence, rel=1e-2)
        assert {name: (clue["caption"], clue["answer"]) for name, clue in batched["clues"].items()} == {
            name: (clue.caption, clue.answer) for name, clue in alone.clues.items()
        }


@pytest.mark.ray
def test_extract_leaves_nothing_for_the_experts_and_a_failed_row_gives_status_1(local_ray, colavision, tmp_path):
    config, questions = toy_config(tmp_path, method="vote"), toy_questions(tmp_path, 4)
    (tmp_path / "2.png").unlink()
    assert colavision("extract", questions, "--config", config)[0] == 1
    assert len(asked(tmp_path / "A.log")) == 3
    status, _, err = colavision("answer", questions, "--config", config, "--out", tmp_path / "p.jsonl")
    assert (status, len(asked(tmp_path / "A.log"))) == (1, 3)
    assert "1 of 4 rows failed" in err and "2.png does not exist" in err
    assert [row["prediction"] for row in read_lines(tmp_path / "p.jsonl")] == ["red", "green", None, "red"]


@pytest.mark.ray
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("experts.A.gpus=1", "A asks for gpus=1"),
        ("coordinator.cpus=64", "cpus=64"),
        ("experts.A.options.x=1", "log, says"),
    ],
)
def test_what_cannot_run_stops_with_one_message(local_ray, colavision, tmp_path, setting, message):
    arguments = toy_questions(tmp_path, 1), "--config", toy_config(tmp_path), "--set", setting
    status, _, err = colavision("answer", *arguments, "--out", tmp_path / "p.jsonl")
    assert status == 2 and message in err and "Traceback" not in err
    assert not (tmp_path / "p.jsonl").exists()


def test_answer_never_replaces_its_questions(colavision, tmp_path):
    questions = toy_questions(tmp_path, 2)
    assert colavision("answer", questions, "--config", toy_config(tmp_path), "--out", questions)[0] == 2
    assert len(read_lines(questions)) == 2


def test_ask_prints_only_the_answer_to_stdout(colavision, tmp_path):
    toy_questions(tmp_path, 2)
    arguments = (
        "ask",
        tmp_path / "1.png",
        "-q",
        "Colour?",
        "--choice",
        "Red",
        "--choice",
        "Green",
        "--config",
        toy_config(tmp_path),
    )
    assert colavision(*arguments)[:2] == (0, "Green\n")
    assert json.loads(colavision(*arguments, "--json", "--min-confidence", 0.9)[1])["review"] is True
    assert "A sees 'a green square'" in colavision(*arguments, "--explain")[1]
    status, out, err = colavision("ask", tmp_path / "none.png", *arguments[2:])
    assert (status, out) == (2, "") and "none.png does not exist" in err


def test_calibrate_writes_a_config_that_answers(colavision, tmp_path):
    config, questions = toy_config(tmp_path, "AB", method="pool"), toy_questions(tmp_path, 30)
    cola = Cola(config)
    list(cola.session.run(read_questions(questions), cola.panel.cascade.evidence))
    status, out, _ = colavision("calibrate", questions, "--config", config, "--out", tmp_path / "mine.yaml")
    assert status == 0 and "After:  100.00% right" in out
    assert [list(row.clues) for row in Cola(tmp_path / "mine.yaml").answer(questions)] == [["A"]] * 30
    status, _, err = colavision("calibrate", questions, "--config", config, "--limit", 5)
    assert status == 2 and "at least 20" in err
