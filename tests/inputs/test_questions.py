import base64
import gzip
import json
import subprocess
import sys
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from colavision import examples
from colavision.errors import ColaError
from colavision.inputs import limits
from colavision.inputs.images import load_image
from colavision.inputs.questions import make_question, read_questions
from colavision.inputs.tables import read_rows
from colavision.records import Picture, Question

ROWS = [
    {"id": 7, "image": "p/a.jpg", "question": "Which, of these?", "choices": ["cat", "dog"], "answer": "dog"},
    {"id": 8, "image": "é b.png", "question": 'Is it "red"?', "choices": ["yes", "no"], "answer": "yes"},
]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
BODY = '7;p/a.jpg;"Which, of these?";cat|dog;dog\n8;é b.png;"Is it ""red""?";yes|no;yes\n'
CSV = "id;image;question;choices;answer\n" + BODY
GOOD = {"image": "a.jpg", "question": "What?"}


@pytest.fixture
def read(tmp_path):
    def read(content, name="q.jsonl", **options):
        if isinstance(content, list):
            content = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_questions(tmp_path / name, **options))

    return read


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


SPELLINGS = {
    "clean.jsonl": JSONL,
    "bom.JSONL": "\ufeff\n" + JSONL.replace("\n", "\r\n\r\n"),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "array.jsonl": json.dumps(ROWS),
    "jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "questions": ROWS}),
    "keyed.json": json.dumps({row["id"]: row for row in ROWS}),
    "table.parquet": parquet(ROWS),
    "commas.csv": CSV.replace(";", ","),
    "tabs.tsv": CSV.replace(";", "\t"),
    "excel.csv": "\ufeffsep=;\r\n" + CSV.replace("\n", ";;\r\n") + ";;;;\r\n",
    "title.csv": "Questions\nMade in May, 2026;;\n\n" + CSV,
    "synonyms.csv": " Question ID ;Image Path;PROMPT;Options;correctAnswer\n" + BODY,
    "lettered.csv": "id;image;question;A;B;C;answer\n" + BODY.replace("|", ";").replace(";dog\n", ";;B\n")[:-4] + ";A",
    "numbered.csv": "id;image;question;Choice 1;choice_2;answer\n" + BODY.replace("|", ";"),
    "windows.csv": CSV.replace("p/a", ".\\p\\a"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_questions(read, tmp_path, name):
    assert read(SPELLINGS[name], name) == [
        Question(r["id"], r["question"], (Picture(str(tmp_path / r["image"])),), tuple(r["choices"]), r["answer"])
        for r in ROWS
    ]


@pytest.mark.parametrize(
    "cell",
    [
        '["a cat", "dog"]',
        "['a cat', 'dog']",
        "['a cat'\n 'dog']",
        "('a cat', 'dog')",
        "[a cat, dog]",
        "a cat | dog|",
        "a cat; dog",
        "a cat, dog",
        "a cat\ndog",
        {"A": "a cat", "B": "dog"},
        {"text": ["a cat", "dog"], "label": ["A", "B"]},
        ["a cat", "dog", None, "dog"],
    ],
)
def test_choices(cell):
    assert make_question("What?", "a.jpg", cell).choices == ("a cat", "dog")


@pytest.mark.parametrize(
    ("choices", "answer", "meant"),
    [
        ("cat|dog", " DOG. ", "dog"),
        ("cat|dog", "(b)", "dog"),
        ("cat|dog", "B. dog", "dog"),
        ("cat||dog", "C", "dog"),
        ("B|A", "A", "A"),
        ("A. cat|B. dog", "dog", "B. dog"),
        ("Yes|No", False, "No"),
        ("yes|no", "TRUE", "yes"),
        ([3, 2, 1], 1.0, "1"),
        ("1,000|2,000", "2,000", "2,000"),
        (None, 0, "0"),
        (None, True, "yes"),
        (None, float("nan"), None),
    ],
)
def test_answers(choices, answer, meant):
    assert make_question("What?", "a.jpg", choices, answer=answer).answer == meant


@pytest.mark.parametrize(
    ("given", "meant"),
    [([0, 1, 1], ["cat", "dog", "2"]), ([3, 1, 1], ["fox", "cat", "1"]), ([1, 2, 1], [None, None, "1"])],
)
def test_positions_count_as_the_whole_file_shows(read, given, meant):
    choices = ["cat|dog|fox", "cat|dog|fox", "1|2|3"]
    questions = read([GOOD | {"choices": c, "answer": a} for c, a in zip(choices, given, strict=True)])
    assert [None if question.error else question.answer for question in questions] == meant


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"image": "a.jpg", "quest', "not valid JSON"),
        ("3", "where an object belongs"),
        ({"image": "a.jpg"}, "question is empty"),
        ({"question": "What?", "image": None}, "no image"),
        (GOOD | {"video": "a.mp4"}, "More than one"),
        (GOOD | {"choices": "cat|dog", "answer": "fox"}, "'fox' is not among the choices"),
        (GOOD | {"choices": "cat|dog", "answer": "B. cat"}, "not among the choices"),
        (GOOD | {"choices": "cat|dog", "answer": 1}, "from 0 or from 1"),
        (GOOD | {"choices": "yes|no", "answer": 0}, "not among the choices"),
        (GOOD | {"choices": "four|five", "answer": 2}, "not among the choices"),
        (GOOD | {"choices": "Cat|CAT", "answer": "cat"}, "could be any of"),
        (GOOD | {"choices": "cat dog"}, "only one choice"),
        (GOOD | {"question": {"a": 1}}, "where one text belongs"),
        (GOOD | {"question": "\ud83d?"}, "half of a Unicode character"),
        (GOOD | {"question": "x" * (limits.MAX_QUESTION_CHARACTERS + 1)}, "limit is 10,000"),
        (GOOD | {"choices": list(range(limits.MAX_CHOICES + 1))}, "limit is 256"),
        (GOOD | {"image": ["a.jpg"] * (limits.MAX_PICTURES + 1)}, "limit is 64"),
    ],
)
def test_a_bad_row_fails_alone(read, row, cause):
    before, bad, after = read([GOOD, "", row, GOOD])
    assert (before.error, after.error) == (None, None)
    assert [before.id, bad.id, after.id] == [1, 2, 3]
    assert "q.jsonl, row 3: " in bad.error and cause in bad.error


@pytest.mark.parametrize("depth", [limits.MAX_JSON_DEPTH + 1, 5000])
def test_a_row_that_nests_too_deeply_fails_alone(read, depth):
    def row(levels):
        return f'{json.dumps(GOOD)[:-1]}, "notes": {"[" * (levels - 1)}{"]" * (levels - 1)}}}'

    deepest, too_deep = read([row(limits.MAX_JSON_DEPTH), row(depth)])
    assert deepest.error is None and "limit of 100 levels" in too_deep.error


def test_a_failed_row_keeps_its_id_labels_and_columns(read):
    (question,) = read([{"id": "x", "image": "", "question": "What?", "answer": "cat", "shop": 4}])
    assert question.error and (question.id, question.answer, question.extra) == ("x", "cat", {"shop": 4})


def test_a_broken_line_takes_no_other_row_id(read):
    assert [question.id for question in read([GOOD | {"id": 1}, "{", GOOD | {"id": 2}])] == [1, "row 2", 2]


def test_broken_csv_rows_fail_alone(read):
    questions = read('image,question\na.jpg,Red, or blue?\na.jpg,"Stop" is where?\na.jpg,What?\n', "q.csv")
    assert "3 cells for 2 columns" in questions[0].error and "quote" in questions[1].error
    assert questions[2].error is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.jsonl", [GOOD | {"id": 5}, GOOD, GOOD | {"id": "5"}], "rows 1 and 3 have the duplicate id '5'"),
        ("q.jsonl", "\n", "no questions"),
        ("q.jsonl", "hello", "row 1: This is not valid JSON"),
        ("q.json", '[{"image": "a.jpg"},\n]', "trailing comma.*line 1"),
        ("q.csv", "image,question\n", "no questions"),
        ("q.csv", "image,frage\na.jpg,Was?", "no `question` column.*'image', 'frage'"),
        ("q.csv", "bild,question\na.jpg,Was?", "no `image`.*'bild', 'question'"),
        ("q.csv", "image,question,question\na,b,c", "two columns are named 'question'"),
        ("q.csv", 'image,question\na.jpg,"What?\nb.jpg,Who?\n', "row 2 opens a quote"),
        ("q.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("q.xlsx", b"PK", "CSV UTF-8"),
        ("q.parquet", b"PAR1", "Cannot read"),
        ("q.jsonl.gz", gzip.compress(JSONL.encode())[:-12], "Cannot read"),
        ("q.docx", b"", "Cannot tell the format"),
    ],
)
def test_a_bad_file_gets_one_message(read, name, content, cause):
    with pytest.raises(ColaError, match=cause) as raised:
        read(content, name)
    assert name in str(raised.value)


def test_other_columns_are_carried_and_odd_ids_stay_text(read):
    (question,) = read("id,image,question,text,url,Shop\n007,a.jpg,What?,t,u,=1\n", "q.csv")
    assert (question.id, question.extra) == ("007", {"text": "t", "url": "u", "Shop": "=1"})


def test_several_pictures_and_clips(read):
    cells = ["a.jpg; b.png", '["a.jpg", "b.png"]', "a, b; v1.2.jpg", "clip.MP4"]
    questions = read([{"images": cell, "question": "What?"} for cell in cells], images="/photos")
    names = [[picture.location for picture in question.pictures] for question in questions]
    assert names[:3] == [["/photos/a.jpg", "/photos/b.png"]] * 2 + [["/photos/a, b; v1.2.jpg"]]
    assert questions[3].pictures == tuple(Picture("/photos/clip.MP4", frame=frame) for frame in range(8))
    (spread,) = read("image_2,image_10,image_1,question\nb,c,a,What?", "q.csv")
    assert [Path(picture.location).name for picture in spread.pictures] == ["a", "b", "c"]


def test_embedded_images(read):
    data = examples.QUESTIONS.with_name("cat.jpg").read_bytes()
    (hub,) = read(parquet([{"image": {"bytes": data, "path": "gone.jpg"}, "question": "What?"}]), "q.parquet")
    (url,) = read([GOOD | {"image": "data:image/jpeg;base64," + base64.b64encode(data).decode()}])
    assert hub.pictures[0].data == url.pictures[0].data == data
    assert "q.parquet, row 1" in hub.pictures[0].location


def test_a_pillow_image():
    (picture,) = make_question("What?", Image.new("CMYK", (3, 2), (255, 0, 0, 0))).pictures
    assert load_image(picture).getpixel((0, 0)) == (0, 255, 255)


def test_one_question_for_a_folder_an_image_or_a_table(read, tmp_path):
    folder = tmp_path / "photos [1]"
    (folder / "sub").mkdir(parents=True)
    (folder / "b.JPG").symlink_to(examples.QUESTIONS.with_name("cat.jpg"))
    for name in ["~a #1.png", "sub/c.heic", "._b.JPG", "notes.txt"]:
        (folder / name).touch()
    asked = {"question": "Cat?", "choices": ["yes", "no"]}
    questions = list(read_questions(folder, **asked))
    assert [question.id for question in questions] == ["b.JPG", "sub/c.heic", "~a #1.png"]
    assert all(question.pictures == (Picture(str(folder / question.id)),) for question in questions)
    assert list(read_questions(folder / "b.JPG", **asked)) == questions[:1]
    (row,) = read("file,text\nb.JPG,a meme", "q.csv", images=folder, **asked)
    assert (row.text, row.choices, row.pictures) == ("Cat?", ("yes", "no"), questions[0].pictures)
    with pytest.raises(ColaError, match="--question"):
        list(read_questions(folder))


def test_uris():
    store = fsspec.filesystem("memory")
    store.pipe({"/inputs/set/q.jsonl": JSONL.encode(), "/inputs/set/p/a.jpg": b"x"})
    (listed,) = read_questions("memory://inputs/set", question="What?")
    (first,) = read_questions("memory://inputs/set/q.jsonl", limit=1)
    assert first.pictures == listed.pictures == (Picture("memory://inputs/set/p/a.jpg"),)
    store.rm("/inputs", recursive=True)


def test_benchmarks_get_the_same_limit_and_checks(monkeypatch):
    rows = [Question(id, text, (Picture("a"),)) for id, text in [(1, "What?"), (2, "x" * 20_000), (1, "Who?")]]
    monkeypatch.setattr("colavision.inputs.benchmarks.read_benchmark", lambda *_: iter(rows), raising=False)
    good, long = read_questions("file", dataset="any", limit=2)
    assert good == rows[0] and "limit" in long.error
    with pytest.raises(ColaError, match="duplicate id"):
        list(read_questions("file", dataset="any"))


def test_read_rows_stops_at_a_broken_row(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": 1}\n\n{"a"\n')
    rows = read_rows(tmp_path / "t.jsonl")
    assert next(rows) == (1, {"a": 1})
    with pytest.raises(ColaError, match="row 3"):
        next(rows)


def test_the_examples_are_whole():
    questions = list(read_questions(examples.QUESTIONS))
    assert len(questions) == 24 and all(question.answer and not question.error for question in questions)
    assert all(load_image(picture).width > 300 for picture in {question.pictures[0] for question in questions})


def test_reading_imports_nothing_heavy():
    script = (
        "import sys; from colavision.inputs.questions import read_questions; list(read_questions(sys.argv[1]));"
        "print(sys.modules.keys() & {'torch', 'pyarrow', 'PIL', 'numpy', 'decord'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, examples.QUESTIONS], text=True) == "set()\n"
