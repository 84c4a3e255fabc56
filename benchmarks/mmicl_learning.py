"""Does MMICL learn? Assemble one from BLIP's ViT and FLAN-T5-small, and train both stages through the jobs.

    python benchmarks/mmicl_learning.py --out runs/learning --captions captions_val2017.json --images coco/

A rerun with the same --out skips the finished steps.
"""

import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Annotated

import mmicl_shapes as shapes
import typer

from colavision.inputs.questions import read_questions
from colavision.metrics.cider import cider

JOBS = Path(__file__).parent.parent / "ray_jobs"
TEST_PHOTOS = 100
TEST_QUESTIONS = 300


def job(name: str, *arguments: object, out: Path, done: str = "", **train: object) -> None:
    settings = [part for key, value in train.items() for part in ("--set", f"train.{key}={value}")]
    if not (out / done).exists():
        subprocess.run([sys.executable, JOBS / f"{name}.py", *map(str, arguments), *settings, "--out", out], check=True)


def answers(model: Path, rows: list[dict], out: Path) -> list[str]:
    file = out.with_suffix(".predictions.jsonl")
    expert = ["--set", f"experts.MMICL.model={model}"]
    job(
        "answer_questions",
        shapes.write(out, rows),
        "--config",
        "mmicl",
        *expert,
        "--cache",
        out.parent / "clues",
        out=file,
    )
    return [json.loads(line)["prediction"] for line in file.read_text().splitlines()]


def accuracy(predictions: list[str], rows: list[dict]) -> float:
    return 100 * sum(said == row["answer"] for said, row in zip(predictions, rows, strict=True)) / len(rows)


def main(
    out: Annotated[Path, typer.Option()],
    captions: Annotated[str, typer.Option(help="COCO's captions file.")],
    images: Annotated[str, typer.Option(help="The folder of its photos.")],
) -> None:
    out = out.resolve()
    seen, unseen = shapes.draw(out / "seen", 240, seed=1), shapes.draw(out / "unseen", 120, seed=2)
    photos = [
        {"image": row.pictures[0].location, "question": row.text, "answers": list(row.answers)}
        for row in read_questions(captions, dataset="coco-captions", images=images)
        if not row.error and Path(row.pictures[0].location).exists()
    ]
    random.Random(0).shuffle(photos)
    test_photos, train_photos = photos[:TEST_PHOTOS], photos[TEST_PHOTOS:]
    described = [photo | {"answer": text, "answers": None} for photo in train_photos for text in photo["answers"]]
    sources = [shapes.write(out / "photos.jsonl", described), shapes.write(out / "shapes.jsonl", shapes.captions(seen))]
    asked = shapes.write(out / "asked.jsonl", shapes.questions(seen, 1600, seed=3))

    base, first, second = out / "base", out / "stage-1", out / "stage-2"
    plain = ["--task", "plain", "--shots", 0]
    train = {"learning_rate": 0.001, "batch_size": 16, "validation": 0, "done": "training/history.json"}
    job("assemble_mmicl", "--language", "google/flan-t5-small", "--size", 128, "--queries", 4, out=base)
    job("build_mic", *sources, *plain, out=out / "captions.parquet")
    job("build_mic", asked, *plain, out=out / "questions.parquet")
    job("train_mmicl", out / "captions.parquet", "--model", base, "--stage", 1, out=first, epochs=2, **train)
    job("train_mmicl", out / "questions.parquet", "--model", first, "--stage", 2, out=second, epochs=1, **train)

    test = shapes.questions(unseen, TEST_QUESTIONS, seed=4)
    mixed = shapes.shuffled(test, seed=5)
    before = answers(base, test_photos, out / "before.jsonl")
    between = answers(first, test_photos + test, out / "between.jsonl")
    after = answers(second, test + mixed, out / "after.jsonl")
    references = [photo["answers"] for photo in test_photos]
    captioned = between[:TEST_PHOTOS]
    figures = {
        "CIDEr before Stage I": 100 * fmean(cider(before, references)),
        "CIDEr after Stage I": 100 * fmean(cider(captioned, references)),
        "CIDEr after Stage I, each caption given to another photo": 100
        * fmean(cider(captioned[1:] + captioned[:1], references)),
        "Accuracy after Stage I": accuracy(between[TEST_PHOTOS:], test),
        "Accuracy after Stage II": accuracy(after[:TEST_QUESTIONS], test),
        "Accuracy after Stage II, images shuffled": accuracy(after[TEST_QUESTIONS:], mixed),
    }
    print(f"{len(train_photos)} photos to train on and {TEST_PHOTOS} to test; {TEST_QUESTIONS} test questions")
    for name, figure in figures.items():
        print(f"{name}: {figure:.2f}")


if __name__ == "__main__":
    typer.run(main)
