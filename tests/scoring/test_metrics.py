import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colavision.errors import SetupError
from colavision.metrics import confidence, rows, wups
from colavision.metrics.benchmarks import Answer, metric_for
from colavision.metrics.cider import cider, tokenize
from colavision.metrics.intervals import image_groups, interval, paired_interval
from colavision.metrics.vqa import normalize, vqa_accuracy
from colavision.records import Picture, Question


def ask(answer=None, answers=(), choices=(), **extra):
    return Question(1, "?", (), tuple(choices), answer, tuple(answers), extra=extra)


def scored(dataset, questions, answers):
    answers = [it if isinstance(it, Answer) else Answer(it) for it in answers]
    scores = metric_for(dataset).score(questions, answers)
    return np.nanmean(scores.official), scores.details


def chance(yes):
    return Answer("yes" if yes >= 0.5 else "no", {"yes": yes, "no": 1 - yes})


def test_vqa_accuracy_matches_the_official_scorer(shared):
    cases = json.loads((shared / "reference-outputs/vqa_accuracy.json").read_text())
    scores = [vqa_accuracy(case["prediction"], case["references"]) for case in cases]
    assert scores == pytest.approx([case["score"] for case in cases], abs=1e-9)
    assert (len(scores), round(100 * np.mean(scores), 2)) == (149, 48.05)


@pytest.mark.parametrize(("matches", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_vqa_accuracy_leaves_one_reference_out(matches, score):
    assert vqa_accuracy("cat", ["cat"] * matches + ["dog"] * (10 - matches)) == pytest.approx(score)


def test_vqa_normalizes_only_when_references_differ():
    assert normalize("The two dogs dont, 1,000.") == "2 dogs don't 1000"
    assert vqa_accuracy("Black.", ["black"] * 10) == 0
    assert vqa_accuracy("Black.", ["black"] * 9 + ["grey"]) == 1


@pytest.mark.parametrize(
    ("question", "prediction", "score"),
    [
        (ask(), "cat", None),
        (ask("cat"), None, 0),
        (ask("2 cats"), " The Two cats.", 1),
        (ask("no"), "snow", 0),
        (ask("a"), "", 0),
        (ask("5"), "-5", 0),
        (ask("Bat", choices=["Bat", "bat"]), "bat", 0),
        (ask("cat", ["dog"] * 10), "dog", 0),
        (ask(None, ["cat"] + ["dog"] * 9), "cat", 0.3),
        (ask(None, ["cat", "kitten"]), "kitten", 1),
    ],
)
def test_the_plain_rule(question, prediction, score):
    assert rows.row_score(question, prediction) == pytest.approx(score)


@pytest.mark.parametrize(
    ("rule", "question", "predictions", "scores"),
    [
        (rows.aokvqa_direct, ask(None, ["a", "b", "b", *"ccc"]), ["a", "b", "c", "C"], [1 / 3, 2 / 3, 1, 0]),
        (rows.ivqa, ask(None, "xyyyz"), "xyw", [0.5, 1, 0]),
        (rows.squad_match, ask("The $5 plan"), ["5 plan.", "5"], [1, 0]),
        (rows.mme, ask("no"), ["No, it is", "not so", "I think no", "", "yes"], [1, 1, 0, 0, 0]),
        (rows.pope, ask("yes"), ["", "Yes.", "There is not, sorry", "Sure. No doubt", "NO"], [1, 1, 0, 1, 1]),
        (
            rows.lettered,
            ask("red", choices=["blue", "red"]),
            ["B", "(B) it is", "A shade of red, I think", "A", "red or blue", "A or B", ""],
            [1, 1, 1, 0, 0, 0, 0],
        ),
    ],
)
def test_each_benchmarks_rule(rule, question, predictions, scores):
    assert [rule(question, it) for it in predictions] == pytest.approx(scores)


def test_pope_counts_a_failed_row_as_wrong_and_takes_the_yes_ratio_from_predictions():
    questions = [ask(label) for label in ("yes", "yes", "yes", "no", "no")]
    accuracy, details = scored("pope", questions, ["yes", "yes", None, "yes", None])
    assert accuracy == 0.4
    assert details == pytest.approx({"precision": 0.5, "recall": 2 / 3, "F1": 4 / 7, "yes ratio": 0.6})


def test_mmbench_needs_every_rotation_and_weighs_questions_alike():
    questions = [ask("x", choices="xy", group=group) for group in (1, 1, 1, 1, 2, 2)]
    circular, details = scored("mmbench", questions, "xxxyxx")
    assert (circular, details["accuracy of single rotations"]) == pytest.approx((0.5, 5 / 6))


def test_winoground_ties_and_failures_fail():
    examples = [(0.9, 0.2, 0.1, 0.8), (0.6, 0.7, 0.5, 0.8), (0.5, 0.5, 0.5, 0.5), (0.9, None, 0.1, 0.8)]
    questions = [ask(label, group=n) for n in range(4) for label in ("yes", "no", "no", "yes")]
    answers = [Answer(None) if yes is None else chance(yes) for example in examples for yes in example]
    assert scored("winoground", questions, answers) == (0.25, {"text score": 0.5, "image score": 0.25})


def test_auc_equals_scikit_learns():
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(0)
    labels = random.random(300) < 0.3
    chances = (0.2 * labels + 0.8 * random.random(300)).round(1)
    auc, _ = scored("hateful-memes", [ask("yes" if it else "no") for it in labels], map(chance, chances))
    assert auc == pytest.approx(roc_auc_score(labels, chances))


def test_cider_equals_the_coco_scorer():
    references = [
        ["A dog runs on the beach.", "The brown dog's running by the sea", "a dog on sand"],
        ["Two cats sleep on a red sofa.", "Cats, asleep on the couch!"],
        ["A man rides a wave on a surf-board", "A surfer isn't falling (yet).", "a man on the sea"],
    ]
    captions = ["A dog runs on the sand.", "a cat on a red sofa", "A man isn't on a surf-board, a man on the sea"]
    # Recorded from pycocoevalcap 1.2 with its Java tokenizer.
    assert cider(captions, references) == pytest.approx([3.4331384962668, 2.1151140328741, 1.5737912662633])
    assert cider(captions[:1], references[:1]) == [0]
    assert " ".join(tokenize("It's 5:30, cannot go.")) == "it 's 5:30 can not go"


def test_wups():
    try:
        wups.wordnet()
    except SetupError as error:
        pytest.skip(str(error))
    assert wups.nextqa_wups(ask(None, ["dog"]), "the cats") == pytest.approx(6 / 7)
    assert wups.nextqa_wups(ask(None, ["xqzv", "jumps out"]), "he is jumping out") == 1
    assert wups.nextqa_wups(ask(None, ["two"], type="DC"), "three") == 0
    assert wups.nextqa_wups(ask(None, ["dog"]), "") == 0


def test_wups_says_how_to_get_wordnet(monkeypatch, tmp_path):
    import nltk

    monkeypatch.setattr(nltk.corpus, "wordnet", nltk.corpus.LazyCorpusLoader("absent", nltk.corpus.CorpusReader))
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(SetupError, match=r"nltk\.downloader wordnet"):
        wups.wordnet.__wrapped__()


@pytest.mark.parametrize("images", [400, 4000])
def test_intervals_are_as_wide_as_the_images_allow(images):
    scores = np.arange(images) % 2
    alone = interval(scores, range(images))
    assert alone.high - alone.low == pytest.approx(1.96 / images**0.5, rel=0.1)
    assert interval(scores.repeat(6), np.arange(images).repeat(6)) == pytest.approx(alone)


def test_a_paired_interval_finds_a_gain_that_separate_ones_hide():
    baseline = np.arange(200) % 2
    better = np.where(np.arange(200) < 20, 1, baseline)
    assert interval(better, range(200)).low < interval(baseline, range(200)).high
    assert paired_interval(better, baseline, range(200)).low > 0


def test_intervals_claim_no_false_certainty():
    assert interval([1, 0, None], [0, 1, 2]) == (0.5, None, None)
    assert interval([1] * 20, range(20)) == pytest.approx((1, 0.8316, 1), abs=1e-4)


def test_copies_of_an_image_are_one_group():
    pictures = [(Picture("a", digest="1"),), (Picture("b", digest="1"),), (Picture("c"),), (), ()]
    assert image_groups(Question(1, "?", it) for it in pictures).tolist() == [0, 0, 1, 2, 3]


def test_calibration_and_coverage():
    scores, sure = [1, 1, 0, 0], [1.0, 0.9, 0.7, 0.1]
    assert confidence.calibration_error(scores, sure) == pytest.approx((0.1 + 0.7 + 0.1) / 4)
    assert confidence.surest_score(scores, sure) == 1
    assert confidence.coverage_curve(scores, sure)[1:3] == [(0.9, 0.5, 1), (0.7, 0.75, 2 / 3)]


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 1]), st.sampled_from([0.2, 0.5, 0.9])), min_size=1))
def test_the_order_of_equally_sure_rows_is_immaterial(pairs):
    scores, sure = np.array(pairs).T
    assert confidence.surest_score(scores, sure) == pytest.approx(confidence.surest_score(scores[::-1], sure[::-1]))
    assert confidence.coverage_curve(scores, sure)[-1][1:] == pytest.approx((1, scores.mean()))
