import random
from dataclasses import replace

import pytest
from toy_models import asked, toy_config, toy_questions

from colavision import Cola
from colavision.clues.session import InProcess, Session
from colavision.config import load_config
from colavision.config.trained import write_record
from colavision.coordinator import calibration, pool
from colavision.coordinator.consulting import best, softmax
from colavision.coordinator.ensembles import plain
from colavision.coordinator.hearing import Hearing
from colavision.inputs.questions import read_questions
from colavision.models.wording import aimed_caption
from colavision.records import Clue, Picture, Question

FITTED = {
    "settle_at": 0.9,
    "fitted_for": ["A: toy_models:ColourExpert", "B: toy_models:ColourExpert"],
    "weights": {"choices": [{"A": 1.0}, {"A": 0.5, "B": 2.0, "coordinator": 0.1}]},
}


@pytest.fixture
def cascade(tmp_path):
    """Expert A is sure of row 0 and unsure of row 1, and B always says blue."""
    questions = toy_questions(tmp_path, 2, row_0="gap 5", row_1="gap 1")
    config = toy_config(tmp_path, "AB", method="pool", template={"scores": True}, pool=FITTED)
    return questions, lambda **settings: Cola(config, settings={"experts.B.options.says": "blue", **settings})


def test_only_unsure_rows_reach_the_later_expert(cascade, tmp_path):
    questions, cola = cascade
    sure, unsure = cola().answer(questions)
    assert (sure.prediction, list(sure.clues)) == ("red", ["A"])
    assert (unsure.prediction, list(unsure.clues)) == ("blue", ["A", "B"])
    assert asked(tmp_path / "B.log", "score") == ["gap 1"]
    assert sure.confidence == max(sure.probabilities.values()) > 0.9


def test_a_threshold_of_1_hears_everyone_and_compare_traces_the_same_answer(cascade):
    questions, cola = cascade
    assert [row.prediction for row in cola(**{"pool.settle_at": 1}).answer(questions)] == ["blue", "blue"]
    usual = cola()
    traced = [row for _, row in usual.session.run(read_questions(questions), usual.panel.compare)]
    assert [(it.prediction, it.confidence) for it in traced] == [
        (it.prediction, it.confidence) for it in usual.answer(questions)
    ]
    assert [stage.prediction for stage in traced[0].stages] == ["red", "blue"]


def test_weights_fitted_for_other_experts_are_not_used(cascade):
    questions, cola = cascade
    rows = list(cola(**{"experts.A.kind": "toy_models:OtherExpert", "experts.B.options.says": None}).answer(questions))
    assert [(row.prediction, list(row.clues)) for row in rows] == [("red", ["A", "B"]), ("green", ["A", "B"])]


def test_the_coordinator_sees_each_pick_and_how_sure_it_is(cascade):
    questions, cola = cascade
    panel = cola()
    _, (_, prompt) = panel.session.run(read_questions(questions), panel.panel.briefing)
    assert "A's answer: green (60% sure).\nB's answer: blue (60% sure)." in prompt


@pytest.mark.parametrize(
    ("choices", "pictures", "aimed"),
    [(("a", "b"), 1, True), (("yes", "no"), 1, False), ((), 1, False), (("a", "b"), 2, False)],
)
def test_a_caption_is_aimed_at_a_multiple_choice_question_by_the_experts_that_can(choices, pictures, aimed, photos):
    config = load_config("tiny", {"template.aimed_captions": True})
    calls = next(Hearing(config, config.models).hear(Question(0, "Which?", tuple(photos[:pictures]), choices)))
    requests = {call.model: call.query.text for call in calls if call.task == "caption"}
    assert requests == {"BLIP": "", "SmolVLM": aimed_caption("Which?") if aimed else ""}


def test_unsure_rows_are_marked_for_review(cascade):
    questions, cola = cascade
    assert [row.review for row in cola(min_confidence=0.9).answer(questions)] == [False, True]


def test_an_open_question_goes_to_agreement_and_then_to_the_surer():
    weights = pool.starting_weights("open", "ABC")

    def winner(**said):
        return best(pool.chances(pool.open_evidence({k: Clue(None, *v) for k, v in said.items()}, {}), weights))[0]

    assert winner(A=("dog", 0.6), B=("cat", 0.5), C=("Cat.", 0.5)) == "cat"
    assert winner(A=("dog", 0.9), B=("cat", 0.3), C=("", 0.9)) == "dog"


def test_an_open_answer_stands_if_the_later_expert_finds_it_likely(cascade, tmp_path):
    questions, cola = cascade
    weights = {"open": [{"A": 0.0}, {"A": 1.0, "B backs": 1.0}]}
    panel = cola(**{"pool.cross_check": True, "pool.weights": weights})
    (picture,) = next(read_questions(questions)).pictures
    assert [panel.ask(picture.location, text).prediction for text in ("gap 0.5", "gap 3")] == ["red", "blue"]
    assert asked(tmp_path / "A.log", "score") == []
    assert cola(**{"pool.weights": weights}).ask(picture.location, "gap 4").prediction == "red"
    assert asked(tmp_path / "B.log", "score") == ["gap 0.5", "gap 3"]


def test_a_runner_up_wins_if_both_experts_find_it_likely(cascade, tmp_path):
    questions, cola = cascade
    weights = {"open": [{"A": 0.0}, {"A backs": 1.0, "B backs": 1.0}]}
    settings = {"pool.cross_check": True, "pool.weights": weights, "experts.A.options.or_else": "blue"}
    (picture,) = next(read_questions(questions)).pictures
    for _ in ("computed", "cached"):
        panel = cola(**settings)
        assert [panel.ask(picture.location, text).prediction for text in ("gap 0.5", "gap 3")] == ["red", "blue"]
    assert asked(tmp_path / "B.log", "score") == ["gap 0.5"] * 2 + ["gap 3"] * 2

    said = {"A": Clue(None, "dog", 0.4), "B": Clue(None, "fox", 0.3)}
    evidence = pool.open_evidence(said, {"A": {"wolf": -1.0, "Wolf.": -5.0}, "B": {"dog": -5.0, "wolf": -1.5}})
    assert len(evidence.candidates) == 3
    assert plain(best(pool.chances(evidence, weights["open"][1]))[0]) == "wolf"


def test_an_uncalibrated_pool_prefers_even_an_unsure_answer_to_its_runner_up():
    evidence = pool.open_evidence({"A": Clue(None, "dog", 0.01)}, {"A": {"wolf": -5.0}})
    assert best(pool.chances(evidence, pool.starting_weights("open", "A")))[0] == "dog"


@pytest.mark.parametrize("heard", [1, 2])
def test_the_default_is_as_sure_of_blips_answer_when_it_has_no_runners_up(heard):
    weights = pool.fitted_weights(load_config("default-cpu"), "open", heard)
    said = dict([("BLIP", Clue(None, "dog", 0.9)), ("SmolVLM", Clue(None, "cat", 0.5))][:heard])
    alone, among = (pool.chances(pool.open_evidence(said, {"BLIP": it}), weights) for it in ({}, {"fox": -4.0}))
    assert best(alone) == best(among) and best(alone)[0] == "dog"


@pytest.mark.parametrize("job", ["evaluate", "calibrate"])
def test_a_file_of_mixed_forms_starts_each_expert_once(cascade, job):
    questions, cola = cascade
    panel, started, execute = cola(**{"pool.cross_check": True}).panel, [], InProcess()

    def noting(models, backlog):
        started.extend(backlog.batches)
        return execute(models, backlog)

    first, second = read_questions(questions)
    plan = panel.compare if job == "evaluate" else panel.cascade.evidence
    assert len(list(Session(panel.models, executor=noting).run([first, replace(second, choices=())], plan))) == 2
    assert [name for name in started if name != "matcher"] == ["A", "B", "coordinator"]


def test_calibration_learns_whom_to_trust_and_how_much(tmp_path):
    """A's probabilities are true but reported twice too sharply, and B's are noise."""
    draw, choices, cases = random.Random(0), ("q", "x", "z"), []
    for number in range(1500):
        truth = {choice: draw.gauss(0, 1) for choice in choices}
        answer = draw.choices(choices, list(softmax(truth).values()))[0]
        first = {"A": softmax({choice: 2 * logit for choice, logit in truth.items()})}
        both = first | {"B": softmax({choice: draw.gauss(0, 2) for choice in choices})}
        question = Question(number, "?", (Picture("", digest=str(number)),), choices, answer)
        cases.append(calibration.Case(question, [pool.choice_evidence(choices, it) for it in (first, both)]))
    config = load_config(toy_config(tmp_path, "AB", method="pool"))
    fitted = calibration.calibrate(config, cases)
    last = fitted.pool.weights["choices"][1]
    assert (last["A"], last["B"]) == pytest.approx((0.5, 0), abs=0.08)
    assert fitted.pool.settle_at == 0.5  # since B adds nothing
    assert calibration.cross_validated(config, cases).score > calibration.outcome(config, cases).score + 0.03


@pytest.mark.parametrize("preset", ["default-cpu", "default-gpu"])
def test_the_defaults_are_calibrated_for_their_experts(preset):
    config = load_config(preset)
    assert config.pool.settle_at < 1
    assert all(pool.fitted_weights(config, form, count) for form in ("choices", "yes/no", "open") for count in (1, 2))


def test_training_refits_the_pool_in_the_trained_folder(tmp_path, monkeypatch):
    from actors.cola_training import calibrate_export

    monkeypatch.setattr("actors.extraction._on_ray", InProcess())
    questions, folder = list(read_questions(toy_questions(tmp_path, 25))), tmp_path / "trained"
    write_record(folder, load_config(toy_config(tmp_path, "AB", method="pool")))
    (folder / "config.json").write_text("{}")
    calibrate_export(str(folder), questions, None, pytest.fail)
    assert load_config(coordinator=folder).pool.weights["choices"][1]["coordinator"] > 0.1
