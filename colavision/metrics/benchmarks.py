"""Each benchmark's official metric, over a whole set of answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from colavision.inputs.benchmarks import benchmark_name
from colavision.metrics import rows
from colavision.metrics.cider import cider
from colavision.metrics.wups import nextqa_wups, wordnet
from colavision.records import Question

MME_COGNITION = ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning")


class Answer(NamedTuple):
    text: str | None  # None when the row failed
    probabilities: dict[str, float] | None = None


class Scores(NamedTuple):
    """Arrays have one entry for each question, NaN where it is not scored."""

    rows: NDArray  # each answer on its own
    official: NDArray  # the mean of these is the benchmark's figure; a group's score stands on its first row
    details: dict[str, float]  # its other figures, as fractions


Summary = Callable[[Sequence[Question], Sequence[Answer], NDArray], tuple[NDArray, dict[str, float]]]


@dataclass(frozen=True)
class Metric:
    name: str
    row: Callable[[Question, str], float] | None = rows.plain  # None for CIDEr, which needs the whole set
    summary: Summary | None = None
    by: str | None = None  # the key of `Question.extra` to break the score down by
    ranks: bool = False  # reads probabilities, not only answers
    most: float = 1.0
    prepare: Callable[[], object] = lambda: None  # fails early for what scoring will need

    def score(self, questions: Sequence[Question], answers: Sequence[Answer]) -> Scores:
        """Failed rows count as wrong, and so do rows of a labelled set that were too damaged to read a label from."""
        kept = [at for at, question in enumerate(questions) if rows.is_labelled(question)]
        each = np.array([0.0 if kept and question.error else np.nan for question in questions])
        official, details = each.copy(), dict[str, float]()
        if kept:
            questions, answers = [questions[at] for at in kept], [answers[at] for at in kept]
            each[kept] = official[kept] = self._rows(questions, answers)
            if self.summary:
                official[kept], details = self.summary(questions, answers, each[kept])
            if self.by:
                details |= _breakdown(questions, official[kept], self.by)
        return Scores(each, official, details)

    def _rows(self, questions: Sequence[Question], answers: Sequence[Answer]) -> list[float]:
        if self.row is None:
            return cider([answer.text or "" for answer in answers], [question.answers for question in questions])
        pairs = zip(questions, answers, strict=True)
        return [0.0 if answer.text is None else self.row(question, answer.text) for question, answer in pairs]


def metric_for(dataset: str | None, questions: Iterable[Question] = ()) -> Metric:
    """The official metric of `dataset`, or for a plain file the rule of `rows.row_score`."""
    if dataset:
        return _METRICS.get(benchmark_name(dataset), Metric("accuracy"))
    kinds = {rows.uses_vqa_accuracy(question) for question in questions if rows.is_labelled(question)}
    return Metric(" and ".join("VQA accuracy" if kind else "accuracy" for kind in sorted(kinds)) or "accuracy")


def _grouped(questions: Sequence[Question], key: str) -> dict[Any, list[int]]:
    groups = defaultdict(list)
    for at, question in enumerate(questions):
        groups[question.extra.get(key)].append(at)
    return groups


def _breakdown(questions: Sequence[Question], scores: NDArray, key: str) -> dict[str, float]:
    groups = {str(name): scores[members] for name, members in _grouped(questions, key).items() if name is not None}
    return {name: np.nanmean(groups[name]) for name in sorted(groups) if not np.isnan(groups[name]).all()}


def _all_right(questions: Sequence[Question], scores: NDArray) -> NDArray:
    whole = np.full(len(scores), np.nan)
    for members in _grouped(questions, "group").values():
        whole[members[0]] = scores[members].min()
    return whole


def _circular(questions: Sequence[Question], _: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    return _all_right(questions, scores), {"accuracy of single rotations": scores.mean()}


def _nlvr2(questions: Sequence[Question], _: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    return scores, {"consistency": np.nanmean(_all_right(questions, scores))}


def _mme(questions: Sequence[Question], _: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    both = _all_right(questions, scores)
    accuracy, plus = _breakdown(questions, scores, "category"), _breakdown(questions, both, "category")
    tasks = {task: accuracy[task] + plus[task] for task in accuracy}
    totals: dict[str, float] = defaultdict(float)
    for task in sorted(tasks, key=MME_COGNITION.__contains__):
        totals["cognition" if task in MME_COGNITION else "perception"] += tasks[task]
    return scores, {**totals, "ACC+": np.nanmean(both), **tasks}


def _pope(questions: Sequence[Question], answers: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    present = np.array([question.answer == "yes" for question in questions])
    said_yes = present == scores.astype(bool)  # a failed row counts as the wrong one of the two
    hits = (present & said_yes).sum()
    return scores, {
        "precision": hits / max(1, said_yes.sum()),
        "recall": hits / max(1, present.sum()),
        "F1": 2 * hits / max(1, present.sum() + said_yes.sum()),
        "yes ratio": (said_yes & [answer.text is not None for answer in answers]).mean(),
    }


def _chance_of_yes(questions: Sequence[Question], answers: Sequence[Answer], scores: NDArray) -> NDArray:
    """Without probabilities an answer is 0 or 1. A failed row ranks beyond every other, on the wrong side."""
    chances = []
    for question, answer, score in zip(questions, answers, scores, strict=True):
        said_yes = (question.answer == "yes") == bool(score)
        if answer.text is None:
            chances.append(np.inf if said_yes else -np.inf)
        else:
            chances.append((answer.probabilities or {}).get("yes", float(said_yes)))
    return np.array(chances)


def _auc(questions: Sequence[Question], answers: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    """Each row gets a value such that their mean is the AUC, and resampling them gives DeLong's variance."""
    chances, positive = _chance_of_yes(questions, answers, scores), np.array([q.answer == "yes" for q in questions])
    values = np.full(len(scores), np.nan)
    if 0 < positive.sum() < len(positive):
        for side, sign in ((positive, 1), (~positive, -1)):
            ours, others = sign * chances[side], np.sort(sign * chances[~side])
            beaten = (others.searchsorted(ours, "left") + others.searchsorted(ours, "right")) / (2 * len(others))
            values[side] = beaten.mean() + (beaten - beaten.mean()) / side.mean()
    return values, {"accuracy": scores.mean()}


def _winoground(questions: Sequence[Question], answers: Sequence[Answer], scores: NDArray) -> tuple[NDArray, dict]:
    chances = _chance_of_yes(questions, answers, scores)
    text, image = np.full((2, len(scores)), np.nan)
    for members in _grouped(questions, "group").values():
        if len(members) == 4:  # --limit may cut the last example
            s = chances[members].reshape(2, 2)  # [caption, image]
            text[members[0]] = s[0, 0] > s[1, 0] and s[1, 1] > s[0, 1]
            image[members[0]] = s[0, 0] > s[0, 1] and s[1, 1] > s[1, 0]
    whole = ~np.isnan(text)
    return text * image, {"text score": text[whole].mean(), "image score": image[whole].mean()} if whole.any() else {}


_VQA = Metric("VQA accuracy", rows.vqa, by="type")
_CIDER = Metric("CIDEr", None, by="category", most=10)
_METRICS = {
    "aokvqa": Metric("multiple-choice accuracy", rows.exact),
    "aokvqa-direct": Metric("direct-answer accuracy", rows.aokvqa_direct),
    "okvqa": _VQA,
    "vqav2": _VQA,
    "vizwiz": _VQA,
    "textvqa": _VQA,
    "gqa": Metric("accuracy", rows.exact, by="type"),
    "mme": Metric("accuracy", rows.mme, _mme),
    "mmbench": Metric("circular accuracy (no judge)", rows.lettered, _circular, by="category"),
    "pope": Metric("accuracy", rows.pope, _pope),
    "scienceqa": Metric("accuracy", rows.lettered, by="category"),
    "hateful-memes": Metric("AUC", summary=_auc, ranks=True),
    "websrc": Metric("exact match", rows.squad_match),
    "visdial": Metric("exact match"),
    "nlvr2": Metric("accuracy", summary=_nlvr2),
    "winoground": Metric("group score", summary=_winoground, ranks=True),
    "coco-captions": _CIDER,
    "flickr30k": _CIDER,
    "nocaps": _CIDER,
    "msvd-captions": _CIDER,
    "nextqa": Metric("accuracy", by="category"),
    "nextqa-open": Metric("WUPS", nextqa_wups, by="category", prepare=wordnet),
    "ivqa": Metric("iVQA accuracy", rows.ivqa),
}
