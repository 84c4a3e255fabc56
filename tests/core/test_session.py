import errno
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.local import LocalFileOpener
from toy_models import asked, read_lines, toy_config, toy_questions

from colavision import Cola, ColaError
from colavision.clues.session import InProcess, Session
from colavision.inputs.questions import read_questions
from colavision.outputs.predictions import write_predictions


def predictions(config, questions, **options):
    return [row.prediction for row in Cola(config, **options).answer(questions)]


def right_answers(questions):
    return [row["answer"] for row in read_lines(questions)]


def test_each_picture_is_captioned_once_and_a_warm_run_loads_no_expert(tmp_path):
    config, questions = toy_config(tmp_path, spec={"batch_size": 4}), toy_questions(tmp_path, 30, pictures=5)
    assert predictions(config, questions) == right_answers(questions)
    assert len(asked(tmp_path / "A.log", "caption")) == 5
    (tmp_path / "A.log").unlink()
    assert predictions(config, questions) == right_answers(questions)
    assert not (tmp_path / "A.log").exists()


def test_an_edited_picture_is_looked_at_again(tmp_path):
    config, questions = toy_config(tmp_path), toy_questions(tmp_path, 2)
    assert predictions(config, questions) == ["red", "green"]
    (tmp_path / "0.png").write_bytes((tmp_path / "1.png").read_bytes())
    assert predictions(config, questions) == ["green", "green"]


def test_a_missing_or_broken_picture_fails_its_own_row(tmp_path):
    config, questions = toy_config(tmp_path), toy_questions(tmp_path, 6)
    (tmp_path / "1.png").unlink()
    (tmp_path / "4.png").write_bytes(b"not a picture")
    rows = list(Cola(config).answer(questions))
    assert [row.prediction for row in rows] == ["red", None, "blue", "red", None, "blue"]
    assert "1.png does not exist" in rows[1].error
    assert "4.png is not an image" in rows[4].error


def test_an_interrupted_run_resumes_without_repeating_a_call(tmp_path):
    config, questions = toy_config(tmp_path, spec={"batch_size": 2}), toy_questions(tmp_path, 10)

    def interrupted(models, backlog):
        batches = InProcess()(models, backlog)
        yield from (next(batches) for _ in range(3))
        raise KeyboardInterrupt

    panel = Cola(config).panel
    with pytest.raises(KeyboardInterrupt):
        list(Session(panel.models, None, interrupted).run(read_questions(questions), panel.answer))
    assert len(asked(tmp_path / "A.log")) == 6
    assert predictions(config, questions) == right_answers(questions)
    assert sorted(asked(tmp_path / "A.log")) == [f"Colour {row}?" for row in range(10)]


def test_jobs_share_one_cache_at_once(tmp_path):
    config, questions = toy_config(tmp_path, spec={"batch_size": 3}), toy_questions(tmp_path, 40)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: predictions(config, questions), range(4)))
    assert results == [right_answers(questions)] * 4
    (tmp_path / "A.log").unlink()
    assert predictions(config, questions) == right_answers(questions)
    assert not (tmp_path / "A.log").exists()


@pytest.mark.parametrize("full", ["clues", "out"])
def test_a_full_disk_is_named_and_keeps_the_old_output(tmp_path, monkeypatch, full):
    config, questions, out = toy_config(tmp_path), toy_questions(tmp_path, 5), tmp_path / "out/p.jsonl"
    out.parent.mkdir()
    out.write_text("old")

    def write(file, data):
        if f"{tmp_path}/{full}/" in file.path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return file.f.write(data)

    with monkeypatch.context() as patch, pytest.raises(ColaError, match=f"{full}.*No space left"):
        patch.setattr(LocalFileOpener, "write", write)
        write_predictions(Cola(config, cache=tmp_path / "clues").answer(questions), out)
    assert [(file.name, file.read_text()) for file in out.parent.iterdir()] == [("p.jsonl", "old")]
    write_predictions(Cola(config, cache=tmp_path / "clues").answer(questions), out)
    assert [row["id"] for row in read_lines(out)] == list(range(5))


def test_duplicate_ids_stop_the_job_before_any_model_loads(tmp_path):
    config, questions = toy_config(tmp_path), toy_questions(tmp_path, 3)
    with open(questions, "a") as file:  # noqa: PTH123
        file.write(json.dumps(read_lines(questions)[1]))
    with pytest.raises(ColaError, match="duplicate id 1"):
        predictions(config, questions)
    assert not (tmp_path / "A.log").exists()
