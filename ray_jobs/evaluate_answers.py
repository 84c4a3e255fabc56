"""Answer questions whose right answers are known, and report whether coordinating helped."""

from typing import Annotated

import typer

from ray_jobs import options
from ray_jobs.options import configure, run, say


def evaluate(
    questions: options.Questions,
    out: Annotated[str, typer.Option(help="The folder for report.json, report.html and predictions.jsonl.")],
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
    """Answer and score, beside each single expert and both ensembles."""
    settings = configure(config, overrides, coordinator, min_confidence)

    from actors.extraction import ray_session
    from colavision.coordinator.panel import Panel
    from colavision.inputs.questions import read_questions
    from colavision.metrics.benchmarks import metric_for
    from colavision.outputs.predictions import check_output
    from colavision.reports.evaluation import write_evaluation
    from colavision.reports.terminal import print_report

    metric_for(dataset).prepare()
    out = options.lasting(out).rstrip("/")
    check_output(f"{out}/predictions.jsonl")
    rows = read_questions(questions, dataset=dataset, images=images, question=question, choices=choices, limit=limit)
    panel = Panel(settings)
    session = ray_session(panel.models, cache)
    results = session.run(rows, panel.compare)  # `compare` puts a row's error in its prediction
    report = write_evaluation(results, out, dataset=dataset, config=settings, models=panel.models, usage=session.usage)  # type: ignore[arg-type]
    print_report(report)
    say(f"The report is {out}/report.html")
    if report["failed"]:
        if dataset and not images:
            say("If the pictures were not found, name their folder with --images.")
        raise typer.Exit(1)


if __name__ == "__main__":
    run(evaluate)
