import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from colavision.errors import ColaError
from colavision.mmicl import data
from colavision.mmicl.building import Builder
from colavision.mmicl.mixing import draws, quotas
from colavision.mmicl.prompts import PICTURE, Passage
from colavision.mmicl.sources import Source, read_items, read_mix
from colavision.mmicl.templates import TEMPLATES, fill
from colavision.records import Picture, Question
from ray_jobs.build_mic import build_mic


def build(source, items=None, size=None, shots=4, seed=0):
    items = items or read_items(source, pytest.fail)
    return list(map(Builder(), draws([(source, items)], size or len(items), shots, seed)))


def rows_about(photos, each=1):
    return [
        {"image": photo.location, "question": f"What is {{{number}}}?", "answer": f"thing {number}"}
        for number, photo in enumerate(photos * each)
    ]


def test_ten_templates_for_each_of_eight_tasks():
    tasks = {task: templates for task, templates in TEMPLATES.items() if task != "plain"}
    assert [len(set(templates)) for templates in tasks.values()] == [10] * 8
    for task, templates in tasks.items():
        assert task.endswith("caption") or all("{images} {0}" in fill(text, "{images} {0}", 8) for text in templates)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=8), st.integers(1, 10**6))
def test_quotas_follow_the_square_root(counts, size):
    shares = quotas(counts, size)
    assert sum(shares) == size
    assert shares == pytest.approx([size * n**0.5 / sum(n**0.5 for n in counts) for n in counts], abs=1)


def test_a_row_repeats_only_after_its_source_is_used_up():
    drawn = Counter(draw.item for draw in draws([("small", list("abcd")), ("large", list(range(100)))], 60, 0, 0))
    assert sorted(drawn[row] for row in "abcd") == [2, 2, 3, 3]
    assert [count for row, count in drawn.items() if isinstance(row, int)] == [1] * 50


def test_exemplars_never_show_the_questions_image_under_any_name(write, photos, tmp_path):
    copies = [Picture(str(shutil.copy(photo.location, tmp_path))) for photo in photos]
    examples = build(Source(path=write("q.jsonl", rows_about(photos + copies, 2))), size=100)

    assert {len(example.passages) - 1 for example in examples} == {0, 1, 2, 3, 4}
    for example in examples:
        digests = [picture.digest for passage in example.passages for picture in passage.pictures]
        assert len(set(digests)) == len(digests)
        for number, passage in enumerate(example.passages):
            assert passage.text.startswith(f"Image {number} is <image{number}>{PICTURE}.\nHuman: ")
            assert passage.text.endswith("Assistant:") == (passage is example.passages[-1])
        assert example.target.replace("thing ", "What is {") + "}?" in example.passages[-1].text


def test_each_caption_is_an_example(write, photos):
    path = write("q.jsonl", [{"image": photos[0].location, "answers": ["A cat.", "A red cat."]}])
    assert sorted(example.target for example in build(Source(path=path, task="caption"))) == ["A cat.", "A red cat."]


def test_crops_stand_in_for_mentions(photos):
    boxes = {"boxes": [[0, 0, 9, 9, 0.9], [1, 1, 5, 5], [10.2, 0, 30, 20]]}
    choices = ("[2] sees [0].", "No.")
    question = Question(7, "Why is [2] up?", (photos[0],), choices, choices[0], extra=boxes)
    source = Source(path="vcr.jsonl", task="plain")

    example, _ = build(source, [question], size=2)

    ((text, pictures),) = example.passages
    assert text == (
        f"Image 0 is <image0>{PICTURE}.\nHuman: Why is <image1>{PICTURE} up?\n"
        f"Options: <image1> sees <image2>{PICTURE}.; No..\nAssistant:"
    )
    assert [picture.box for picture in pictures] == [None, (10, 0, 30, 20), (0, 0, 9, 9)]
    assert len({picture.digest for picture in pictures}) == 3
    assert example.target == "image 1 sees image 2."
    (fault,) = build(source, [Question(7, "Who is [3]?", (photos[0],), answer="a", extra=boxes)])
    assert fault.startswith("vcr.jsonl, id 7: [3] has no")


def test_each_reply_of_a_dialogue_is_an_example(write, photos):
    said = ["<image>\nWho?", "A man.", "Where?", "Here."]
    turns = [{"from": who, "value": text} for who, text in zip(["human", "gpt"] * 2, said, strict=True)]
    path = write("llava.jsonl", [{"id": "x", "image": photos[0].location, "conversations": turns}])

    examples = {example.id: example for example in build(Source(path=path, dataset="llava", task="plain"))}

    text = f"Image 0 is <image0>{PICTURE}.\nHuman: Who?\nAssistant: A man.\nHuman: Where?\nAssistant:"
    assert examples["x-2"].passages == (Passage(text, (photos[0],)),)
    assert [examples[id].target for id in ("x-1", "x-2")] == ["A man.", "Here."]


def test_the_authors_rows(write, photos):
    names = [f"./{Path(photo.location).name}" for photo in photos]
    text = "image 0 is <image0>图. Who? A man\n\nimage 1 is <image1>图.\n\nimage 2 is <image2>图. Same?\n\nAnswer:"
    rows = [
        {"input_text": text, "input_image": names[:3], "output_text": "no", "output_image": ""},
        {"input_text": text.replace("图", "图" * 32), "input_image": names[:3], "output_text": "no"},
        {"input_text": text, "input_image": names[0], "output_text": "no"},
    ]
    source = Source(path=write("mic.jsonl", rows), dataset="mic", images=str(Path(photos[0].location).parent))
    faults = []

    first, second = build(source, read_items(source, faults.append))

    assert first.passages == second.passages
    assert [passage.pictures for passage in first.passages] == [(photos[0],), (photos[1], photos[2])]
    assert "\n\n".join(passage.text for passage in first.passages) == text.replace("图", PICTURE)
    assert faults == [f"{source.path}, row 3: `input_text` has 图 for 3 images, but `input_image` has 1."]


def test_a_video_is_eight_frames_and_gets_no_exemplars(write, shared):
    clip = min((shared / "data/video/clips").iterdir(), key=lambda file: file.stat().st_size)
    path = write("q.jsonl", [{"video": str(clip), "question": "Who?", "answer": "a man"}] * 3)
    for example in build(Source(path=path)):
        ((text, pictures),) = example.passages
        assert ([picture.frame for picture in pictures], text.count(PICTURE)) == (list(range(8)), 8)


def test_a_mix_names_its_bad_entry(tmp_path):
    (tmp_path / "mix.yaml").write_text("- {path: a.jsonl}\n- {path: b.jsonl, task: poem}\n")
    with pytest.raises(ColaError, match="entry 2, task: Input should be 'caption'"):
        read_mix(str(tmp_path / "mix.yaml"))


def test_other_files_and_later_formats_are_refused(write, tmp_path):
    with pytest.raises(ColaError, match=r"not MIC data.*build-mic"):
        data.check_format(write("q.jsonl", [{}]))
    later = data.SCHEMA.with_metadata({"colavision.mic.format": "2"})
    pq.write_table(pa.Table.from_pylist([], later), tmp_path / "later.parquet")
    with pytest.raises(ColaError, match="has format 2"):
        data.check_format(str(tmp_path / "later.parquet"))


@pytest.mark.ray
def test_the_job_is_seeded_equals_the_library_and_loses_only_bad_rows(local_ray, write, photos, tmp_path, capsys):
    (tmp_path / "cut.png").write_bytes(Path(photos[0].location).read_bytes()[:60])
    bad = [{"image": "cut.png", "question": "What?", "answer": "x"}, {"image": "cut.png", "question": "What?"}]
    paths = [write("a.jsonl", rows_about(photos, 8) + bad), write("b.jsonl", rows_about(photos[:4]))]
    (tmp_path / "mix.yaml").write_text("- {path: a.jsonl}\n- {path: b.jsonl, task: knowledge}\n")
    out = str(tmp_path / "mic.parquet")

    with pytest.raises(typer.Exit) as exit:
        build_mic([str(tmp_path / "mix.yaml")], out, size=630, seed=3)

    sources = [Source(path=paths[0]), Source(path=paths[1], task="knowledge")]
    pools = [(source, read_items(source, lambda fault: None)) for source in sources]
    same, other = (
        [row for row in map(Builder(), draws(pools, 630, 4, seed)) if type(row) is not str] for seed in (3, 4)
    )
    assert list(data.read_examples(out)) == same != other
    said = capsys.readouterr().err
    assert exit.value.exit_code == 1
    assert all(
        part in said
        for part in (f"480 from {paths[0]}, 140 from {paths[1]}", "id 49: ", "cut.png", "id 50: There is no")
    )
