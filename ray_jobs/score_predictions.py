"""Score any tool's predictions. No model and no image is loaded."""

import gc
import json
from typing import Annotated

import typer

from ray_jobs.options import Dataset, Images, Limit, Questions, run, say


def score(
    questions: Questions,
    predictions: Annotated[
        str, typer.Argument(help="Rows with `id` and `prediction`, or the benchmark's own results.")
    ],
    dataset: Dataset = None,
    images: Images = None,
    limit: Limit = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    submission: Annotated[str | None, typer.Option(help="Also write the leaderboard's file here.")] = None,
) -> None:
    """Score any tool's predictions with the official metric, loading no model."""
    from colavision.errors import ColaError
    from colavision.inputs.questions import read_questions
    from colavision.outputs.submissions import write_submission
    from colavision.reports.matching import match_predictions, strays, without_confidence
    from colavision.reports.summary import Comparison
    from colavision.reports.terminal import print_report

    gc.disable()  # every row is kept, so collecting would only sweep them again and again
    try:
        asked = list(read_questions(questions, dataset=dataset, images=images, limit=limit))
        answers, unmatched = match_predictions(asked, predictions, dataset)
        report = Comparison(asked, answers, dataset, "predictions").report()
    finally:
        gc.enable()
    if unmatched and not limit:
        say(f"{len(unmatched):,} of the predictions match no question and are left out; the first is {unmatched[0]!r}.")
    if not dataset and (stray := strays(asked, answers)):
        say(f"{len(stray):,} of the predictions are none of the choices and count as wrong, such as {stray[0]!r:.80}.")
    if unsure := without_confidence(answers):
        say(f"{len(unsure):,} row(s) have no confidence from 0 to 1 and rank as least sure, such as id {unsure[0].id}.")
    if submission:
        write_submission(answers, dataset, submission)
        say(f"Wrote {submission}")
    elif not report["labelled"]:
        raise ColaError(
            f"{questions} has no right answers to score against. Add `answer` or `answers`, put the benchmark's "
            "annotations beside it, or write a leaderboard's file with --submission."
        )
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    if report["failed"]:
        raise typer.Exit(1)


if __name__ == "__main__":
    run(score)
