"""The labelled data of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from colavision import storage
from colavision.clues.plans import Plan
from colavision.clues.session import Session, identified
from colavision.errors import ColaError
from colavision.inputs.benchmarks import WITH_SPLITS, benchmark_name
from colavision.inputs.questions import read_questions
from colavision.metrics.benchmarks import metric_for
from colavision.metrics.rows import is_labelled
from colavision.records import Question


@dataclass
class File:
    location: str
    dataset: str | None
    images: str | None
    limit: int | None = None

    @property
    def name(self) -> str:
        return Path(self.location).name.partition(".")[0]

    def read(self, limit: int | None = None) -> Iterator[Question]:
        return read_questions(self.location, dataset=self.dataset, images=self.images, limit=limit or self.limit)

    @cached_property
    def questions(self) -> list[Question]:
        """With their pictures' digests."""
        questions = list(identified(self.read()))
        if not any(map(is_labelled, questions)):
            raise ColaError(f"No question in {self.location} has a right answer. Add an `answer` or `answers` column.")
        if all(question.error for question in questions):
            raise ColaError(f"Every question in {self.location} failed. The first: {questions[0].error}")
        return questions

    def as_exemplars(self) -> dict[str, str | None]:
        """The settings that draw exemplars from this file."""
        location, images = storage.absolute(self.location), self.images and storage.absolute(self.images)
        return {"exemplars": location, "exemplars_dataset": self.dataset, "exemplars_images": images}


class Task(NamedTuple):
    """One dataset's splits."""

    questions: File
    train: File | None
    confirm: File | None


def make_tasks(
    questions: Sequence[str],
    train: Sequence[str] = (),
    confirm: Sequence[str] = (),
    datasets: Sequence[str] = (),
    images: Sequence[str] = (),
    limit: int | None = None,
) -> list[Task]:
    """Each option is given once for all the questions files, or once for each."""

    def each(option: str, values: Sequence[str]) -> list[Any]:
        if len(values) not in (0, 1, len(questions)):
            raise ColaError(f"Give {option} once, or once for each of the {len(questions)} questions file(s).")
        return list(values) if len(values) > 1 else [*values, None][:1] * len(questions)

    tasks = []
    options = {"--train": train, "--confirm": confirm, "--dataset": datasets, "--images": images}
    columns = [each(option, values) for option, values in options.items()]
    for scored, training, second, dataset, folder in zip(questions, *columns, strict=True):
        metric_for(dataset).prepare()
        has_splits = dataset and benchmark_name(dataset) in WITH_SPLITS  # one file holds them all
        learned = f"{benchmark_name(dataset)}:train" if has_splits else dataset
        files = File(scored, dataset, folder, limit), training and File(training, learned, folder)
        tasks.append(Task(*files, second and File(second, dataset, folder, limit)))
        for file in filter(None, tasks[-1]):  # a wrong file is refused before anything starts
            list(file.read(limit=1))
    return tasks


def run_rows(
    session: Session, splits: Sequence[Sequence[Question]], plan: Callable[[int, Question], Plan[Any]]
) -> Iterator[tuple[int, int, Any]]:
    """The number of each question's split, its row and its result.

    The session gets stand-ins, since it would read every picture again, in every trial, to learn its digest.
    """
    places = [(split, row) for split, questions in enumerate(splits) for row in range(len(questions))]

    def planned(stand_in: Question) -> Plan[Any]:
        split, row = places[int(stand_in.id)]
        return plan(split, splits[split][row])

    for stand_in, result in session.run((Question(at, "", ()) for at in range(len(places))), planned):
        yield *places[int(stand_in.id)], result
