"""How `score` and the report scale, on generated rows.

python benchmarks/scoring.py [--rows 200000] [--report-rows 100000]
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from colavision.config import load_config
from colavision.records import ENSEMBLES, Clue, Picture, Prediction, Question
from colavision.reports.evaluation import write_evaluation

WORDS = ["red", "two", "a dog", "yes", "no", "tennis", "New York", "kitchen"]
PHOTOS = 50


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def time_score(folder: Path, rows: int) -> float:
    """The whole command, on questions with ten references each."""
    chance, files = random.Random(0), [folder / "questions.jsonl", folder / "answers.jsonl"]
    with files[0].open("w") as questions, files[1].open("w") as answers:
        for n in range(rows):
            row = {
                "id": n,
                "image": f"{n // 5}.jpg",
                "question": f"What is {n}?",
                "answers": chance.choices(WORDS, k=10),
            }
            print(json.dumps(row), file=questions)
            print(
                json.dumps({"id": n, "prediction": chance.choice(WORDS), "confidence": chance.random()}), file=answers
            )
    command = [sys.executable, "-m", "ray_jobs.score_predictions", *files]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def results(folder: Path, rows: int) -> Iterator[tuple[Question, Prediction]]:
    chance = random.Random(0)
    for n in range(PHOTOS):
        Image.effect_noise((40, 30), 60).resize((640, 480)).convert("RGB").save(folder / f"{n}.jpg")
    for n in range(rows):
        choices = tuple(chance.sample(WORDS, 4))
        picture = Picture(str(folder / f"{n // 5 % PHOTOS}.jpg"), digest=str(n // 5))
        clues = {name: Clue(f"a photo of scene {n // 5} with a dog", chance.choice(choices)) for name in ("a", "b")}
        baselines = {name: chance.choice(choices) for name in (*clues, *ENSEMBLES)}
        prediction = Prediction(n, chance.choice(choices), chance.random(), clues, baselines=dict(baselines))
        yield Question(n, f"What is in the corner of scene {n}?", (picture,), choices, choices[0]), prediction


def time_page(file: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        print(f"page: opens in {seconds(lambda: page.goto(file.as_uri(), timeout=0)):.2f} s")
        for name, action in {
            "filter": "document.querySelector('[data-filter=wrong]').click()",
            "first search": "byId('search').value = 'scene 77'; search()",
        }.items():
            work = f"{action}; document.body.offsetHeight"
            timed = f"() => {{ const t = performance.now(); {work}; return performance.now() - t }}"
            print(f"page: {name} takes {page.evaluate(timed):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--report-rows", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, config = Path(name), load_config("tiny")
        small, large = time_score(folder, 100), time_score(folder, options.rows)
        parsing = seconds(lambda: [json.loads(it) for file in folder.iterdir() for it in file.read_text().splitlines()])
        print(f"score: {small:.2f} s for 100 rows, {large:.2f} s for {options.rows:,}")
        print(f"score: {large / parsing:.1f} times as long as only parsing the two files")
        rows = list(results(folder, options.report_rows))
        writing = seconds(lambda: write_evaluation(rows, folder, dataset=None, config=config, models={}, usage={}))
        size = (folder / "report.html").stat().st_size / 1e6
        print(f"report: {options.report_rows:,} rows written in {writing:.1f} s; the page is {size:.1f} MB")
        if shutil.which("chromium"):
            time_page(folder / "report.html")


if __name__ == "__main__":
    main()
