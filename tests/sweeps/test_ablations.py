"""Each ablation of the shipped spaces changes the prompt as the Cola paper says (Figure 3, appendix A.9)."""

import pytest

from colavision.records import Picture, Question, Reply
from tune_spaces.space import load_space
from tune_spaces.tasks import make_tasks
from tune_spaces.trials import make_trials

PICTURES = (Picture("photo.png", digest="1"),)
DESCRIPTION = " BLIP and SmolVLM are two different vision-language models to provide clues."
CAPTIONS = "BLIP's description: a park\nSmolVLM's description: a table\n\n"
ANSWERS = "BLIP's answer: grass.\nSmolVLM's answer: sand.\n\n"
FULL = (
    "Answer the following multiple-choice question by BLIP and SmolVLM's description and their answers to the visual "
    f"question.{DESCRIPTION}\n\n{CAPTIONS}Q: What is it?\n\n{ANSWERS}Choices: hilly, grassy.\n\nA:"
)
SWAPPED = {
    "caption": FULL.replace(CAPTIONS, "BLIP's description: a table\nSmolVLM's description: a park\n\n"),
    "answer": FULL.replace(ANSWERS, "BLIP's answer: sand.\nSmolVLM's answer: grass.\n\n"),
}
SAID = {"BLIP": {"caption": "a park", "answer": "grass"}, "SmolVLM": {"caption": "a table", "answer": "sand"}}


def outcome(plan):
    replies = None
    try:
        while True:
            replies = [Reply(SAID[call.model][call.task]) for call in plan.send(replies)]
    except StopIteration as end:
        return end.value


def prompts(panel, text="What is it?"):
    """In training, and at evaluation."""
    question = Question(1, text, PICTURES, ("hilly", "grassy"))
    both = outcome(panel.briefing(question)), outcome(panel.coordinator_query(question))[0].text
    return tuple(prompt.replace(text, "What is it?") for prompt in both)


@pytest.fixture(scope="module", params=["ablations", "ablations-finetuned"])
def panels(request, data):
    trials = make_trials(load_space(request.param), "tiny", None, make_tasks([data.val], [data.train]))
    return {trial.name: trial.panels[0] for trial in trials}


def test_each_variant_changes_its_own_part_of_the_prompt(panels):
    bare_captions = FULL.replace(CAPTIONS, "a park\na table\n\n")
    always = {
        "full": FULL,
        "no-captions": FULL.replace(CAPTIONS, ""),
        "no-answers": FULL.replace(ANSWERS, ""),
        "no-caption-labels": bare_captions,
        "no-answer-labels": FULL.replace(ANSWERS, "grass.\nsand.\n\n"),
        "no-labels": bare_captions.replace(ANSWERS, "grass.\nsand.\n\n"),
        "no-description": FULL.replace(DESCRIPTION, ""),
    }
    expected = {name: (prompt, prompt) for name, prompt in always.items()}
    expected |= {f"swapped-{kind}-labels": (FULL, prompt) for kind, prompt in SWAPPED.items()}
    fixed = {name: prompts(panel) for name, panel in panels.items() if not name.startswith(("one-", "perturbed-"))}
    assert fixed == {name: expected[name] for name in fixed} and len(fixed) >= 4


@pytest.mark.parametrize(("kept", "gone"), [("BLIP", "SmolVLM"), ("SmolVLM", "BLIP")])
def test_one_expert_leaves_no_trace_of_the_other(panels, kept, gone):
    for prompt in prompts(panels[f"one-expert, {kept}"]):
        assert f"{kept}'s description: {SAID[kept]['caption']}\n\nQ:" in prompt
        assert f"{kept}'s answer: {SAID[kept]['answer']}.\n\nChoices:" in prompt
        assert not any(word in prompt for word in (gone, SAID[gone]["caption"], f" {SAID[gone]['answer']}."))


@pytest.mark.parametrize("kind", SWAPPED)
@pytest.mark.parametrize("panels", ["ablations-finetuned"], indirect=True)
def test_perturbing_swaps_half_the_labels_in_training_and_at_evaluation(panels, kind):
    pairs = [prompts(panels[f"perturbed-{kind}-labels"], f"What is number {number}?") for number in range(400)]
    for stage in zip(*pairs, strict=True):
        assert set(stage) == {FULL, SWAPPED[kind]} and 160 < stage.count(FULL) < 240


def test_copies_are_one_expert_sampled_with_different_seeds(data):
    space = load_space("expert-count").narrowed(["finetune=false"])
    trials = make_trials(space, "tiny", None, make_tasks([data.val], [data.train]))
    assert [len(trial.config.experts) for trial in trials] == [1, 2, 3, 5, 7]
    seats = [(name, spec.kind, spec.top_k, spec.seed) for name, spec in trials[2].config.experts.items()]
    assert seats == [(f"BLIP-{seed}", "blip", 5, seed) for seed in (1, 2, 3)]
