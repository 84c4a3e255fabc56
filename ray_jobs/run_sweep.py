"""Compare settings on Ray Tune."""

from typing import Annotated

import typer

from colavision import storage
from ray_jobs import options
from ray_jobs.options import run, say


def sweep(
    space: Annotated[str, typer.Argument(help="A shipped space, such as shots or ablations, or a YAML file.")],
    questions: Annotated[
        list[str] | None, typer.Argument(help="Labelled questions to choose on. By default, the shipped examples.")
    ] = None,
    out: Annotated[str | None, typer.Option(help="The folder for the table, the plots and best.yaml.")] = None,
    train: Annotated[list[str] | None, typer.Option(help="Labelled questions for exemplars and fine-tuning.")] = None,
    confirm: Annotated[list[str] | None, typer.Option(help="Other questions, to score the best trial on.")] = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=[A, B]", help="Add or replace an axis.")] = None,
    variant: Annotated[list[str] | None, typer.Option(help="Run only this variant, beside the first.")] = None,
    config: Annotated[str | None, typer.Option(help="A preset or YAML file. By default, the space's.")] = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
    limit: options.Limit = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Read the files as this benchmark publishes them.")] = None,
    images: Annotated[list[str] | None, typer.Option(help="The folder that holds the files' images.")] = None,
) -> None:
    """Score every config of a space, and leave a table, plots and the best one. Run it again to resume."""
    from colavision.examples import QUESTIONS
    from colavision.outputs.predictions import check_output
    from tune_spaces.space import load_space
    from tune_spaces.tasks import make_tasks

    chosen = load_space(space).narrowed(overrides or (), grid or (), variant or ())
    if not questions:
        questions, train = [str(QUESTIONS)], train or [str(QUESTIONS)]
    tasks = make_tasks(questions, train or (), confirm or (), dataset or (), images or (), limit)
    out = storage.absolute(options.lasting(out or str(storage.home() / "runs" / f"sweep-{chosen.name}"))).rstrip("/")
    check_output(f"{out}/trials.csv")

    from colavision.reports.sweep_files import has_failures, print_sweep
    from tune_spaces.sweep import run_sweep

    report = run_sweep(chosen, tasks, out, config=config, coordinator=coordinator, cache=cache, say=say)
    print_sweep(report)
    say(f"The report is {out}/sweep.html. Use the best trial with: --config {out}/best.yaml")
    if has_failures(report):
        raise typer.Exit(1)


if __name__ == "__main__":
    run(sweep)
