import base64
import json
from pathlib import Path

import numpy as np
import pytest

from colavision.errors import ColaError
from colavision.inputs.benchmarks import CAPTION_QUESTION, READERS, read_benchmark
from colavision.inputs.questions import read_questions
from colavision.metrics import benchmarks
from colavision.metrics.benchmarks import Answer, metric_for
from colavision.models.wording import CAPTION_REQUEST

VQA_FILE = "v2_OpenEnded_mscoco_val2014_questions.json"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jsonl"):
            content = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in content)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / next(iter(files))


def read(dataset, source, images=None):
    questions = list(read_questions(source, dataset=dataset, images=images))
    assert [it.error for it in questions if it.error] == []
    return questions


def names(question):
    return [Path(location).name for location in dict.fromkeys(it.location for it in question.pictures)]


@pytest.mark.parametrize(
    ("dataset", "file", "images", "target"),
    [
        ("aokvqa", "official/aokvqa/aokvqa_v1p0_val.json", "coco", "drying hair"),
        ("aokvqa-direct", "official/aokvqa/aokvqa_v1p0_val.json", "coco", "drying hair"),
        ("aokvqa", "official/aokvqa/aokvqa_v1p0_test.json", None, None),
        ("vsr", "official/vsr/test.jsonl", "coco", "no"),
        ("pope", "official/pope/coco_pope_random.json", "coco", "yes"),
        ("coco-captions", "official/coco_captions/captions_val2017.json", "coco", ...),
        ("clevr", "official/clevr/CLEVR_val_questions.json", None, "no"),
        ("clevr", "official/clevr/CLEVR_test_questions.json", None, None),
        ("e-SNLI-VE", "official/esnlive/esnlive_dev.csv", None, "no"),
        ("gqa", "official/gqa/ood_testdev_tail.json", None, "couch"),
        ("mme", "official/mme/count.txt", None, "yes"),
        ("nextqa", "official/nextqa_mc/val.csv", None, "roll the handle"),
        ("nextqa-open", "official/nextqa_oe/val.csv", None, "from the drivers cabin"),
        ("nlvr2", "official/nlvr2/dev.json", None, "no"),
        ("scienceqa:train", "official/scienceqa/problems.json", None, "West Virginia"),
        ("textvqa", "official/textvqa/TextVQA_0.5.1_val.json", None, "dakota"),
        ("visdial", "official/visdial/visdial_1.0_val.json", None, ...),
        ("vizwiz", "official/vizwiz_openflamingo/val_questions_vqa_format.json", None, "unanswerable"),
        ("vqav2", f"official/vqav2/{VQA_FILE}", None, "no"),
        ("vqav2", "official/vqav2/v2_mscoco_val2014_annotations.json", None, "no"),
        ("raven", "multi/raven_iq50", "multi", ...),
        ("bongard-rwr", "multi/bongard_rwr", "multi", "yes"),
        ("msvd-qa", "video/msvd_qa_test.csv", "video/clips", "man"),
        ("msvd-captions", "video/captions.json", "video", ...),
    ],
)
def test_real_files(shared, dataset, file, images, target):
    questions = read(dataset, shared / "data" / file, images and shared / "data" / images)
    assert target is ... or questions[0].target == target
    assert {it.target is None for it in questions} == {target is None}
    assert not images or all(Path(picture.location).exists() for it in questions for picture in it.pictures)
    if target is not None and dataset != "nextqa-open":
        scores = metric_for(dataset).score(questions, [Answer(it.target) for it in questions])
        assert np.nanmean(scores.official) > 0.85


def test_the_place_of_ravens_answer_is_hidden_and_repeatable(shared):
    questions = read("raven", shared / "data/multi/raven_iq50")
    assert {names(it)[int(it.answer.split()[1])] for it in questions} == {"answer-a.png"}
    assert len({it.choices.index(it.answer) for it in questions}) > 3
    assert questions == read("raven", shared / "data/multi/raven_iq50")


ICONS = {
    "7": {"question": "Q", "choices": ["choice_0.png", "choice_1.png"], "answer": 1, "ques_type": "choose_img"},
    "8": {"question": "Q", "choices": ["2", "3"], "answer": 0, "ques_type": "choose_txt"},
}
ICONS = {id: row | {"split": "test"} for id, row in ICONS.items()}
CROPS = [{"im_path": f"openimages/{n}.jpg", "crop_bbox": [0, 0, 10, 20]} for n in range(3)]
KARPATHY = [
    {"filename": f"{n}.jpg", "split": split, "sentences": [{"raw": split}]} for n, split in enumerate(["val", "test"])
]
NOCAPS = {"images": [{"id": 0, "file_name": "f.jpg", "domain": "in"}], "annotations": [{"image_id": 0, "caption": "c"}]}
WINOGROUND = {"id": 0, "caption_0": "a b", "caption_1": "b a", "image_0": "ex_0_img_0", "image_1": "ex_0_img_1"}
OKVQA = {
    "OpenEnded_mscoco_val2014_questions.json": {"questions": [{"question_id": 5, "image_id": 9, "question": "Q"}]},
    "mscoco_val2014_annotations.json": {"annotations": [{"question_id": 5, "answers": [{"answer": "race"}]}]},
}


@pytest.mark.parametrize(
    ("dataset", "files", "id", "pictures", "target"),
    [
        ("okvqa", OKVQA, 5, "000000000009.jpg", "race"),
        ("vizwiz", {"test.json": [{"image": "V.jpg", "question": "Q"}]}, "V.jpg", "V.jpg", None),
        ("iconqa-img", {"problems.json": ICONS}, "7", "image.png choice_0.png choice_1.png", "image 2"),
        ("iconqa-text", {"problems.json": ICONS}, "8", "image.png", "2"),
        ("hateful-memes", {"d.jsonl": [{"id": 3, "img": "img/3.png", "label": 0, "text": "T"}]}, 3, "3.png", "no"),
        ("websrc", {"dataset.csv": "question,id,answer\nQ,au010000200003,5 m"}, "au010000200003", "0100002.png", "5 m"),
        ("winoground", {"examples.jsonl": [WINOGROUND]}, "0_c0_i0", "ex_0_img_0.png", "yes"),
        ("bongard-hoi", {"p.json": [[CROPS[:2], CROPS[1:], "c"]]}, "1_positive", "0.jpg 1.jpg", "yes"),
        ("flickr30k", {"d.json": {"images": KARPATHY}}, 1, "1.jpg", "test"),
        ("flickr30k:val", {"d.json": {"images": KARPATHY}}, 0, "0.jpg", "val"),
        ("nocaps", {"d.json": NOCAPS}, 0, "f.jpg", "c"),
        ("msrvtt-qa", {"t.json": [{"id": 0, "video_id": 0, "question": "Q", "answer": "a"}]}, 0, "video0.mp4", "a"),
        ("ivqa", {"t.csv": "video_id,start,end,question,answer1\nv,3,9,Q,egg"}, "v_3_9", "v_3_9.webm", "egg"),
    ],
)
def test_documented_layouts(tmp_path, dataset, files, id, pictures, target):
    first = read(dataset, write(tmp_path, files))[0]
    assert (first.id, names(first), first.target) == (id, pictures.split(), target)


def test_mmbench_rotations_share_an_image_and_a_group(tmp_path):
    image = base64.b64encode(b"pixels").decode()
    table = f"index\tquestion\thint\tA\tB\tC\tanswer\timage\n7\tQ\tH\tx\ty\t\tB\t{image}\n1000007\tQ\tH\ty\tx\t\tA\t7"
    first, second = read("mmbench", write(tmp_path, {"dev.tsv": table}))
    assert (first.text, first.choices, second.choices) == ("H\nQ", ("x", "y"), ("y", "x"))
    assert {(it.answer, it.extra["group"], it.pictures[0].data) for it in (first, second)} == {("y", 7, b"pixels")}


def test_vcr_gives_mentions_and_boxes(tmp_path):
    row = {"annot_id": "val-0", "img_fn": "m/a.jpg", "metadata_fn": "m/a.json", "objects": ["person", "dog"]}
    row |= {"question": ["Why", [0, 1], "?"], "answer_choices": [[[1], "ran"], ["No"]], "answer_label": 0}
    source = write(tmp_path, {"val.jsonl": [row], "m/a.json": {"boxes": [[1.2, 2, 3, 4, 0.9], [5, 6, 7, 8, 1]]}})
    (question,) = read("vcr", source, tmp_path)
    assert (question.text, question.answer) == ("Why [0] and [1] ?", "[1] ran")
    assert question.extra["boxes"] == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_mmes_release_layout_keeps_tasks_apart(tmp_path):
    files = {"OCR/0001.txt": "Q1\tYes\nQ2\tNo", "OCR/0001.png": "", "art/images/0001.jpg": ""}
    write(tmp_path, files | {"art/questions_answers_YN/0001.txt": "Q3\tYes"})
    found = [(it.id, Path(it.pictures[0].location).suffix) for it in read("mme", tmp_path)]
    assert found == [("OCR/0001/yes", ".png"), ("OCR/0001/no", ".png"), ("art/0001/yes", ".jpg")]


def test_nextqa_reads_second_references(tmp_path):
    files = {"test.csv": "video,question,answer,qid,type\n4,Q,run,0,CW"}
    source = write(tmp_path, files | {"add_reference_answer_test.json": {"4": {"0": "jog"}}})
    assert read("nextqa-open", source)[0].answers == ("run", "jog")


@pytest.mark.parametrize("stored", ["000000000009.jpg", "val2017/000000000009.jpg", "COCO_train2014_000000000009.jpg"])
def test_coco_photos_are_found_under_either_name_and_through_links(tmp_path, stored):
    row = {"question_id": 1, "image": "COCO_val2014_000000000009.jpg", "text": "Q", "label": "no"}
    source = write(tmp_path, {"p.jsonl": [row], f"disk/{stored}": "photo", "coco/readme": ""})
    (tmp_path / "coco/link").symlink_to(tmp_path / "disk")
    assert Path(read("pope", source, tmp_path / "coco")[0].pictures[0].location).read_text() == "photo"


def test_files_behind_a_uri():
    import fsspec

    store = fsspec.filesystem("memory")
    store.pipe({"/vsr/t.jsonl": b'{"image": "a.jpg", "caption": "C", "label": 1}', "/vsr/all/deep/a.jpg": b""})
    (question,) = read("vsr", "memory://vsr/t.jsonl", "memory://vsr/all")
    assert question.pictures[0].location == "memory://vsr/all/deep/a.jpg"


def test_a_damaged_row_fails_alone_and_counts_as_wrong(tmp_path):
    good = {"image": "a.jpg", "caption": "C", "label": 1}
    source = write(tmp_path, {"t.jsonl": [good | {"label": 7}, good, "{broken", {"image": "a.jpg"}]})
    questions = list(read_questions(source, dataset="vsr"))
    assert [it.error is None for it in questions] == [False, True, False, False]
    assert "row 1" in questions[0].error and "'caption'" in questions[3].error
    assert metric_for("vsr").score(questions, [Answer("yes")] * 4).official.mean() == 0.25


@pytest.mark.parametrize("dataset", READERS)
def test_the_wrong_file_is_one_clear_message(tmp_path, dataset):
    source = write(tmp_path, {"other.json": [{"colour": "red"}]})
    with pytest.raises(ColaError, match=r"other\.json.*(colour|not a folder|holds no|needs)"):
        list(read_benchmark(dataset, str(source), None))


def test_names():
    with pytest.raises(ColaError, match="Use one of aokvqa"):
        list(read_benchmark("imagenet", "x.json", None))
    assert benchmarks._METRICS.keys() <= READERS.keys()
    assert CAPTION_QUESTION == CAPTION_REQUEST
    page = (Path(__file__).parents[2] / "docs/datasets.md").read_text()
    assert [name for name in READERS if f"`{name}`" not in page] == []
