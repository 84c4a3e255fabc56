"""Fill the clue cache ahead of answering, training or sweeping."""

from ray_jobs import options
from ray_jobs.options import configure, run


def extract(
    questions: options.Questions,
    config: options.ConfigName = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
    limit: options.Limit = None,
    dataset: options.Dataset = None,
    images: options.Images = None,
    question: options.FolderQuestion = None,
    choices: options.Choices = None,
) -> None:
    """Put every expert's clues for a file of questions in the cache."""
    settings = configure(config, overrides, coordinator)

    from actors.extraction import ray_session
    from colavision.coordinator.panel import Panel
    from colavision.inputs.questions import read_questions
    from colavision.outputs.predictions import Tally
    from ray_jobs.summary import finish

    rows = read_questions(questions, dataset=dataset, images=images, question=question, choices=choices, limit=limit)
    panel = Panel(settings)
    session = ray_session(panel.models, cache)
    tally = Tally()
    for _, prediction in session.run(rows, panel.clues):
        tally.add(prediction)  # type: ignore[arg-type]
    finish(session, tally, f"Clues for {tally.rows - tally.failed:,} questions are in {session.cache.folder}.")


if __name__ == "__main__":
    run(extract)
