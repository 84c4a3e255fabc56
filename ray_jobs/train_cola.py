"""Cola-FT: fine-tune the coordinator on labelled questions."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colavision import storage
from ray_jobs.options import Cache, ConfigName, Coordinator, Dataset, Images, Overrides, configure, lasting, run, say

if TYPE_CHECKING:
    from colavision.config import Config
    from colavision.records import Question


def train(
    questions: Annotated[
        list[str] | None, typer.Argument(help="Files of labelled questions. By default, the shipped examples.")
    ] = None,
    out: Annotated[str | None, typer.Option(help="A new folder or URI, or that of a run to resume.")] = None,
    config: ConfigName = None,
    overrides: Overrides = None,
    coordinator: Coordinator = None,
    cache: Cache = None,
    dataset: Dataset = None,
    images: Images = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first N questions of each file.")] = None,
) -> None:
    """Fine-tune the coordinator, and leave a folder that --coordinator loads. Run it again to resume."""
    from colavision.examples import QUESTIONS

    settings = configure(config, overrides, coordinator)
    sources = questions or [str(QUESTIONS)]
    for _ in _read(sources, dataset, images, 1):  # a wrong file is refused before anything starts
        pass
    location = storage.absolute(lasting(out or _default_output(settings, questions, dataset, limit)))
    say(f"Output: {location}")

    from actors.cola_training import calibrate_export, claim_output, evaluate_export, fit_coordinator, prepare
    from colavision.reports.terminal import print_report

    folder = claim_output(settings, location)
    prepared = prepare(settings, _read(sources, dataset, images, limit), folder.data, cache, say)
    history = fit_coordinator(settings, prepared, location, say)
    say(f"Exported the weights of step {history.best_step} of {history.step}.")
    if prepared.splits.held_out:
        calibrate_export(location, prepared.splits.held_out, cache, say)
        print_report(evaluate_export(location, prepared.splits.held_out, history, cache))
    print(f"Use the trained coordinator with: --coordinator {location}")
    if prepared.failed:
        raise typer.Exit(1)


def _default_output(config: Config, *inputs: object) -> str:
    """The same command gives the same folder, and so resumes."""
    from colavision.config.training import ADJUSTABLE

    name = hashlib.sha256(repr((config.model_dump_json(exclude={"train": ADJUSTABLE}), inputs)).encode()).hexdigest()
    return str(storage.home() / "runs" / f"cola-ft-{name[:8]}")


def _read(sources: list[str], dataset: str | None, images: str | None, limit: int | None) -> Iterator[Question]:
    from colavision.inputs.questions import read_questions

    for number, source in enumerate(sources, 1):
        for question in read_questions(source, dataset=dataset, images=images, limit=limit):
            # Two files may use the same id.
            yield replace(question, id=f"{number}/{Path(source).name}/{question.id}") if len(sources) > 1 else question


if __name__ == "__main__":
    run(train)
