import csv
import datetime
import json

import pytest

from colavision.errors import ColaError
from colavision.outputs import predictions
from colavision.outputs.predictions import Tally, check_output, read_predictions, write_predictions
from colavision.records import Clue, Prediction, Stage

SUFFIXES = [".jsonl", ".csv", ".parquet"]
TEXTS = ["=1+1", "+a", "-5", "@x", "'=kept", "'tis", 'é, "b"\nc', "007"]
CLUES = {"blip": Clue("=a cat", "cat", 0.5, {"cat": 0.75, "dog": 0.25})}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(predictions, "_BATCH_ROWS", 2)


def round_trip(rows, location):
    write_predictions(iter(rows), location)
    return list(read_predictions(location))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_comes_back_as_written(tmp_path, suffix):
    rows = round_trip([Prediction(text, text, 0.5, CLUES) for text in TEXTS], tmp_path / f"new/p{suffix}")
    assert [row["id"] for row in rows] == [row["prediction"] for row in rows] == TEXTS


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_late_columns_and_mixed_types_are_kept(suffix):
    mixed = [1, 2, "x", {}, [1, "a"], 2**70, b"\xff", datetime.date(2026, 5, 1), float("nan"), "\udce9"]
    written = [Prediction(number, error="no image", extra={"mixed": value}) for number, value in enumerate(mixed)]
    written.append(Prediction("last", "cat", 1.0, CLUES, stages=[Stage("cat", 1.0, 2.0)], extra={"late": "here"}))
    rows = round_trip(written, f"memory://predictions/p{suffix}")
    texts = [cell if isinstance(cell := row["mixed"], str) else json.dumps(cell) for row in rows[:-1]]
    assert texts.pop() in ("\udce9", "\\udce9")  # only JSON can spell a file name that is not Unicode
    assert texts == ["1", "2", "x", "{}", '[1, "a"]', str(2**70), "/w==", "2026-05-01", "null"]
    assert (rows[-1]["id"], rows[-1]["late"], rows[0]["prediction"]) == ("last", "here", None)
    assert "=a cat" in str(rows[-1])


def test_parquet_keeps_types(tmp_path):
    extras = [{"n": None}, {"n": None}, {"n": 1, "tags": []}, {"n": 2}, {"n": 2.5, "tags": ["a"]}]
    rows = round_trip([Prediction(i, "a", 0.5, CLUES, extra=e) for i, e in enumerate(extras)], tmp_path / "p.parquet")
    assert [row["n"] for row in rows] == [None, None, 1, 2, 2.5]
    assert (rows[4]["id"], rows[4]["tags"], rows[4]["clues"]["blip"]["answer"]) == (4, ["a"], "cat")


def test_integers_too_large_for_a_float_column_become_text(tmp_path):
    values = [2**60 + 1, 1, 0.5]
    rows = round_trip([Prediction(i, "a", extra={"n": n}) for i, n in enumerate(values)], tmp_path / "p.parquet")
    assert [row["n"] for row in rows] == list(map(str, values))


def test_csv_is_safe_and_readable_in_a_spreadsheet(tmp_path):
    write_predictions([Prediction(1, "=1+1", 0.5, CLUES, extra={"=name": " @x", "n": -2})], tmp_path / "p.csv")
    text = (tmp_path / "p.csv").read_text("utf-8")
    (row,) = csv.DictReader(text[1:].splitlines())
    assert text.startswith("\ufeffid,prediction,confidence,error,blip.caption,blip.answer")
    assert (row["prediction"], row["blip.caption"], row["'=name"], row["n"]) == ("'=1+1", "'=a cat", "' @x", "-2")


def test_failures_are_counted(tmp_path):
    rows = [Prediction(0, "a"), *(Prediction(number, error="broken") for number in range(1, 9))]
    written = write_predictions(rows, tmp_path / "p.jsonl")
    assert written == Tally(9, 8, [f"id {number}: broken" for number in range(1, 6)])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_old_file_outlives_a_check_and_a_failed_job(tmp_path, suffix):
    def failing():
        yield Prediction(1, "a")
        raise ColaError("stopped")

    (folder := tmp_path / "out").mkdir()
    (path := folder / f"p{suffix}").write_text("old")
    check_output(path)
    with pytest.raises(ColaError, match="stopped"):
        write_predictions(failing(), path)
    assert list(folder.iterdir()) == [path] and path.read_text() == "old"


def test_check_output(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    for name, cause in [
        ("p.xlsx", ".jsonl, .csv or .parquet"),
        ("file/p.csv", "Cannot write"),
        ("folder.csv", "folder"),
    ]:
        with pytest.raises(ColaError, match=cause):
            check_output(tmp_path / name)


def test_another_tools_predictions(tmp_path):
    (path := tmp_path / "p.csv").write_text("Run 4\nID;Prediction\n1;cat\n2;\n")
    assert list(read_predictions(path)) == [{"id": "1", "prediction": "cat"}, {"id": "2", "prediction": None}]
    path.write_text("id,guess\n1,cat\n")
    with pytest.raises(ColaError, match=r"no `prediction`.*'id', 'guess'"):
        list(read_predictions(path))
