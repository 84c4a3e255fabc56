"""The main job: answer a file of questions."""

from typing import Annotated

import typer

from ray_jobs import options
from ray_jobs.options import configure, run


def answer(
    questions: options.Questions,
    out: Annotated[str, typer.Option(help="Where to write predictions: .jsonl, .csv or .parquet.")],
    config: options.ConfigName = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
    limit: options.Limit = None,
    dataset: options.Dataset = None,
    images: options.Images = None,
    question: options.FolderQuestion = None,
    choices: options.Choices = None,
    min_confidence: options.MinConfidence = None,
) -> None:
    """Answer a file of questions on Ray Data. A rerun resumes."""
    settings = configure(config, overrides, coordinator, min_confidence)

    from actors.extraction import ray_session
    from colavision import storage
    from colavision.coordinator.panel import Panel
    from colavision.errors import ColaError
    from colavision.inputs.questions import read_questions
    from colavision.outputs.predictions import check_output, write_predictions
    from ray_jobs.summary import finish

    if storage.absolute(out) == storage.absolute(questions):
        raise ColaError(f"--out {out} would replace the questions. Give another name.")
    check_output(out := options.lasting(out))
    rows = read_questions(questions, dataset=dataset, images=images, question=question, choices=choices, limit=limit)
    panel = Panel(settings)
    session = ray_session(panel.models, cache)
    written = write_predictions((prediction for _, prediction in session.run(rows, panel.answer)), out)  # type: ignore[misc]
    finish(session, written, f"Wrote {written.rows:,} predictions to {out}.")


if __name__ == "__main__":
    run(answer)
