import json
import shutil
from dataclasses import replace

import pytest
import typer

from colavision.clues.session import Session, Usage
from colavision.config import Config, ModelSpec
from colavision.records import ENSEMBLES, Clue, Picture, Prediction, Question, Stage
from colavision.reports import gallery
from colavision.reports.evaluation import write_evaluation
from colavision.reports.summary import Comparison
from colavision.reports.terminal import print_report
from ray_jobs.evaluate_answers import evaluate
from ray_jobs.score_predictions import score

MARKUP = '</script><img src=x onerror="window.ran=1"><b>bold</b> <!-- {{ 7 * 7 }} [red]\x1b[2J'
SPEC = ModelSpec(
    kind="my.module:Expert", model="m@1", options={"api_key": "hunter2", "proxy": "http://me:hunter2@localhost"}
)
CONFIG = Config(name=MARKUP, experts={"a": SPEC, "b": SPEC}, coordinator=SPEC)


def results(photos, final=range(5, 50), a=range(30), b=range(50, 55)):
    """Sixty rows on sixty images. Each method is right on the rows given."""
    for n in range(60):
        said, first, second = ("yes" if n in right else "no" for right in (final, a, b))
        question = Question(n, f"Q{n} {MARKUP}", (photos[n % 6]._replace(digest=str(n)),), ("yes", "no"), "yes")
        baselines = {"a": first, MARKUP: second} | dict.fromkeys(ENSEMBLES, first)
        stages = [Stage(first, 0.9 if n < 30 else 0.2, 1), Stage(said, 0.5, 4)]
        clues = {"a": Clue(MARKUP, first, probabilities={"yes": 0.7, "no": 0.3})}
        yield question, Prediction(n, said, 0.8 if said == "yes" else 0.3, clues, baselines=baselines, stages=stages)


def summarize(rows):
    return Comparison(*zip(*rows, strict=True), None, "coordinator").report()


def write(rows, folder, config=CONFIG, **options):
    usage = {"a": Usage(3, 4, 1.5)}
    return write_evaluation(
        rows, folder, **{"dataset": None} | options, config=config, models=config.models, usage=usage
    )


@pytest.fixture(scope="module")
def folder(photos, tmp_path_factory):
    failed = Question("lost", "Q", (Picture("/absent.jpg"),), answer="yes"), Prediction("lost", error=MARKUP)
    training = {"loss": [[1, 2.0], [2, 1.0]], "validation": [[0, 2.5], [2, 1.5]]}
    write([*results(photos), failed], folder := tmp_path_factory.mktemp("report"), training=training)
    return folder


def test_the_figures(photos):
    report = summarize(results(photos))
    assert [(it["role"], it["score"]) for it in report["methods"]] == [
        *[("final", 75), ("expert", 50), ("expert", 8.33)],
        *[("ensemble", 50), ("ensemble", 50), ("ceiling", 58.33)],
    ]
    assert report["gain"].items() >= {"over": "a", "score": 25, "rescued": 20, "spoiled": 5}.items()
    assert report["confidence"].items() >= {"surest_half": 100, "calibration_error": 22.5}.items()


@pytest.mark.parametrize(
    ("final", "rows", "words"),
    [
        (range(50), 60, "Coordinating helped"),
        (range(10), 60, "Coordinating hurt"),
        (range(2, 34), 60, "no clear difference"),
        (range(30), 60, "no clear difference"),
        (range(1), 5, "Too few images"),
    ],
)
def test_the_verdict(photos, final, rows, words):
    assert words in summarize(list(results(photos, final))[:rows])["verdict"]


def test_the_cascade_stops_at_the_first_sure_stage(photos):
    curve = {it.pop("threshold"): list(it.values()) for it in summarize(results(photos))["cascade"]}
    assert (curve[0], curve[0.9], curve[None]) == ([50, 1, 100], [83.33, 2.5, 50], [75, 4, 0])


def test_the_data_hash_follows_labels_and_not_paths(photos):
    rows = list(results(photos))

    def hashed(**changes):
        return summarize([(replace(rows[0][0], **changes), rows[0][1]), *rows[1:]])["data_hash"]

    assert hashed() == hashed(pictures=(Picture("moved.jpg"),)) != hashed(answer="no")


def test_the_files(folder, capsys):
    report = json.loads((folder / "report.json").read_text())
    assert (report["rows"], report["failed"], report["score"], report["models"]["a"]) == (61, 1, 73.77, "m@1")
    assert report["config"]["coordinator"]["answer_tokens"] == 16
    assert not any("hunter2" in file.read_text() for file in folder.iterdir())
    print_report(report)
    printed = capsys.readouterr().out
    assert "73.77" in printed and "[red]" in printed and "\x1b" not in printed


def test_one_expert_alone_is_not_called_coordinating(photos, tmp_path):
    report = write(results(photos), tmp_path, Config(experts={"a": SPEC}, method="direct"))
    assert ([it["name"] for it in report["methods"]], report["verdict"]) == (["a"], "The accuracy is 75.00.")


def test_an_unlabelled_split_gets_a_gallery_and_a_submission(photos, tmp_path):
    report = write([(replace(q, answer=None), p) for q, p in results(photos)], tmp_path, dataset="A-OKVQA")
    print_report(report)
    assert (report["score"], report["methods"], report["confidence"]) == (None, [], None)
    assert json.loads((tmp_path / "submission.json").read_text())["5"] == {"multiple_choice": "yes"}
    assert "Q59" in (tmp_path / "report.html").read_text()


def test_thumbnails_are_limited_and_every_filter_gets_some(photos, monkeypatch):
    monkeypatch.setattr(gallery, "THUMBNAILS", 8)
    data = gallery.gallery_data(Comparison(*zip(*results(photos), strict=True), None, "coordinator"))
    assert (len(data["rows"]), len(data["thumbnails"])) == (60, 8)
    assert all(type(data["rows"][data["filters"][name][0]][-1][0]) is int for name in ("wrong", "rescued", "spoiled"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(folder):
    from playwright.sync_api import expect, sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri(), timeout=120_000)
        first = page.locator("article").first
        assert first.locator("h3").text_content() == f"Q0 {MARKUP}"
        assert f"“{MARKUP}”" in first.text_content()
        assert page.locator("img[src=x], article b, td b").count() == 0 and not page.evaluate("window.ran")
        assert first.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 48
        assert page.locator("svg").count() == 3
        page.click("#next")
        assert page.text_content("#position") == "25–48 of 61"
        for name, count in {"wrong": 16, "rescued": 20, "spoiled": 5, "failed": 1, "all": 24}.items():
            page.click(f"[data-filter={name}]")
            assert page.locator("article").count() == count
        page.fill("#search", "q59")
        expect(page.locator("article")).to_have_count(1, timeout=60_000)
    assert not faults and [url for url in requests if not url.startswith("data:")] == [
        (folder / "report.html").as_uri()
    ]


def test_score_repeats_what_evaluate_found(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("actors.extraction.ray_session", Session)
    images = [photos[0].location, photos[1].location, "absent.png"]
    rows = [{"image": it, "question": "Is it red?", "choices": ["yes", "no"], "answer": "yes"} for it in images]
    (source := tmp_path / "q.json").write_text(json.dumps(rows))
    with pytest.raises(typer.Exit):
        evaluate(str(source), str(tmp_path / "out"), config="tiny")
    assert "absent.png does not exist" in capsys.readouterr().out
    with pytest.raises(typer.Exit):
        score(str(source), str(tmp_path / "out/predictions.jsonl"), as_json=True)
    scored, report = json.loads(capsys.readouterr().out), json.loads((tmp_path / "out/report.json").read_text())
    assert {it["role"] for it in report["methods"]} == {"final", "expert", "ensemble", "ceiling"}
    assert scored["methods"][1:] == report["methods"][1:] and any(it["computed"] for it in report["usage"].values())
    assert all(scored[key] == report[key] for key in ("score", "gain", "confidence", "data_hash", "failed"))
