import json
import subprocess
import sys

import pytest
import typer

from colavision.errors import ColaError
from colavision.outputs.predictions import write_predictions
from colavision.records import Prediction
from ray_jobs.score_predictions import score


@pytest.fixture
def run(capsys):
    def run(questions, predictions, **options):
        try:
            score(str(questions), str(predictions), as_json=True, **options)
            status = 0
        except typer.Exit as stop:
            status = stop.exit_code
        out, err = capsys.readouterr()
        return json.loads(out) | {"status": status, "stderr": err}

    return run


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


@pytest.fixture
def questions(save):
    return save("q.json", [{"id": n, "image": f"{n}.jpg", "question": "Q", "answer": "=cat"} for n in range(1, 5)])


def test_published_mme_scores(shared, run):
    folder = shared / "data/scored/mme_lavin"
    details = run(folder, folder, dataset="mme")["methods"][0]["details"]
    published = {"existence": 185, "count": 88.33, "position": 63.33, "color": 75, "posters": 79.59, "OCR": 107.5}
    published |= {"celebrity": 47.35, "scene": 136.75, "landmark": 93.5, "artwork": 87.25, "code_reasoning": 50}
    published |= {"commonsense_reasoning": 87.14, "numerical_calculation": 65, "text_translation": 47.5}
    assert details.items() >= (published | {"perception": 963.61, "cognition": 249.64}).items()


def test_published_nextqa_scores(shared, run):
    folder = shared / "data/scored/nextqa_hga"
    report = run(folder / "val.csv", folder / "HGA-bert-ft-h256-val.json", dataset="nextqa")
    assert report["score"] == 49.74
    assert report["methods"][0]["details"] == {"causal": 46.26, "temporal": 50.74, "descriptive": 59.33}


def test_missing_and_failed_rows_are_wrong_and_shown(run, save, questions):
    rows = [{"id": "4", "prediction": "=Cat"}, {"id": 2, "prediction": "=cat", "error": "broke"}]
    report = run(questions, save("p.json", [*rows, {"id": 1, "prediction": "dog"}, {"id": 9, "prediction": "x"}]))
    assert (report["score"], report["failed"], report["status"]) == (25, 2, 1)
    assert "broke" in report["first_errors"][0] and "no prediction" in report["first_errors"][1]
    assert "match no question" in report["stderr"]


def test_predictions_as_a_spreadsheet_saves_them(run, save):
    rows = [{"image": "a.jpg", "question": "Q", "answer": answer} for answer in ("café", "2", "x")]
    rows[2]["choices"] = ["x", "y"]
    table = "Run 3\n\nID;Prediction;Confidence\n1.0;cafe\u0301;0,9\n2.0;2.0;0,8\n3.0;B;0,1\n"
    report = run(save("q.json", rows), save("p.csv", table))
    assert (report["score"], report["confidence"]["surest_half"]) == (66.67, 100)
    assert "none of the choices" in report["stderr"]
    in_percent = run(save("q.json", rows), save("p.csv", table.replace("0,9", "90,0 %").replace("0,8", "80%")))
    assert in_percent["confidence"] == report["confidence"]
    assert "such as id 2." in run(save("q.json", rows), save("p.csv", table.replace("0,8", "n/a")))["stderr"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_every_output_format_scores_alike(run, questions, tmp_path, suffix):
    answers = ["=cat", "=cat", "=cat", "dog"]
    rows = [Prediction(n, text, 1 / n, baselines={"a": "dog"}) for n, text in enumerate(answers, 1)]
    write_predictions(rows, file := tmp_path / f"p.{suffix}")
    report = run(questions, file)
    assert (report["score"], report["gain"]["score"], report["confidence"]["surest_half"]) == (75, 75, 100)
    assert suffix != "csv" or (",'=cat," in file.read_text() and ",=cat" not in file.read_text())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": 7, "prediction": "a"}], "No id in"),
        ([{"id": 1, "prediction": "a"}] * 2, "two predictions"),
        ([{"question_id": 1, "question": "Q", "image": "1.jpg", "answer": "=cat"}], "has no `prediction`"),
        ([], "holds no predictions"),
    ],
)
def test_files_that_cannot_be_scored(run, save, questions, rows, message):
    with pytest.raises(ColaError, match=message):
        run(questions, save("p.json", rows))


AOKVQA = {"question_id": "k", "image_id": 1, "question": "Q", "choices": ["a", "b"], "correct_choice_idx": 1}
AOKVQA |= {"direct_answers": ["b"] * 10, "difficult_direct_answer": False}


@pytest.mark.parametrize(
    ("dataset", "rows", "id", "expected"),
    [
        ("aokvqa", [AOKVQA], "k", {"k": {"multiple_choice": "b"}}),
        ("aokvqa-direct", [AOKVQA, AOKVQA | {"difficult_direct_answer": True}], "k", {"k": {"direct_answer": "b"}}),
        ("vqav2", [{"question_id": 5, "image_id": 1, "question": "Q"}], 5, [{"question_id": 5, "answer": "b"}]),
        ("vizwiz", [{"image": "V.jpg", "question": "Q"}], "V.jpg", [{"image": "V.jpg", "answer": "b"}]),
    ],
)
def test_submissions_are_written_and_read_back(run, save, tmp_path, dataset, rows, id, expected):
    source, first, second = save("split.json", rows), tmp_path / "1.json", tmp_path / "2.json"
    run(source, save("p.csv", f"id,prediction\n{id},b"), dataset=dataset, submission=str(first))
    run(source, first, dataset=dataset, submission=str(second))
    assert json.loads(first.read_text()) == json.loads(second.read_text()) == expected


POPE = [{"question_id": n, "image": "a.jpg", "text": "Q", "label": label} for n, label in enumerate(["yes", "no"])]
MEMES = [{"id": n, "img": "a.png", "text": "T", "label": n} for n in (0, 1)]


@pytest.mark.parametrize(
    ("dataset", "rows", "name", "results"),
    [
        ("pope", POPE, "r.json", [{"question": "Q", "answer": "Yes."}, {"question": "Q", "answer": "No, none."}]),
        ("pope", POPE, "r.json", [{"question_id": 1, "text": "No"}, {"question_id": 0, "text": "Yes"}]),
        ("hateful-memes", MEMES, "r.csv", "id,proba,label\n0,0.1,0\n1,0.2,0"),
        ("nlvr2", [{"identifier": "d-1-0-0", "sentence": "S", "label": "True"}], "r.csv", "id,pred\nd-1-0-0,True"),
    ],
)
def test_the_benchmarks_own_results(run, save, dataset, rows, name, results):
    assert run(save("split.json", rows), save(name, results), dataset=dataset)["score"] == 100


def test_an_unlabelled_file_is_not_scored_as_zero(run, save):
    with pytest.raises(ColaError, match="no right answers"):
        run(save("q.json", [{"image": "a.jpg", "question": "Q"}]), save("p.csv", "id,prediction\n1,b"))


def test_the_command_imports_nothing_heavy(save, questions):
    command = [sys.executable, "-X", "importtime", "-m", "ray_jobs.score_predictions"]
    done = subprocess.run([*command, questions, save("p.csv", "id,prediction\n1,=cat")], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1 and "25.00" in done.stdout and "3 failed" in done.stdout and "numpy" in imported
    assert imported.isdisjoint({"torch", "ray", "transformers", "scipy", "sklearn", "matplotlib", "nltk", "pandas"})
