"""Fit the pool and the cascade to a user's labels."""

from itertools import chain
from typing import Annotated

import typer

from ray_jobs import options
from ray_jobs.options import configure, run, say


def calibrate(
    questions: Annotated[list[str], typer.Argument(help="Files of labelled questions.")],
    out: Annotated[str, typer.Option(help="The YAML file to write, for --config.")] = "calibrated.yaml",
    config: options.ConfigName = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
    limit: options.Limit = None,
    dataset: options.Dataset = None,
    images: options.Images = None,
) -> None:
    """Fit the pool's weights and the cascade's threshold to your labelled questions."""
    settings = configure(config, [*(overrides or []), "method=pool"], coordinator)

    from collections import Counter

    from actors.extraction import ray_session
    from colavision import storage
    from colavision.config.loading import config_yaml
    from colavision.coordinator import calibration
    from colavision.coordinator.panel import Panel
    from colavision.errors import ColaError
    from colavision.inputs.questions import read_questions
    from colavision.outputs.predictions import Tally
    from ray_jobs.summary import finish

    if not out.lower().endswith((".yaml", ".yml")):
        raise ColaError(f"--out {out} must end in .yaml.")
    rows = chain.from_iterable(read_questions(file, dataset=dataset, images=images, limit=limit) for file in questions)
    panel = Panel(settings)
    session = ray_session(panel.models, cache)
    cases, errors = calibration.gather(panel, session, rows)
    forms = Counter(case.stages[0].form for case in cases)
    found = ", ".join(f"{count:,} {form}" for form, count in forms.items()) or "none"
    if max(forms.values(), default=0) < calibration.FEWEST:
        raise ColaError(
            f"Calibrating needs at least {calibration.FEWEST} labelled questions about one image, of one form: "
            f"with choices, yes/no or open. Found: {found}. {' '.join(errors[:1])}".strip()
        )
    say(f"Labelled questions: {found}. A form with fewer than {calibration.FEWEST} is left as it was.")
    fitted = calibration.calibrate(settings, cases)
    with storage.replacing(out := options.lasting(out)) as file:
        header = f"# Fitted by `colavision calibrate` to these questions: {found}.\n"
        file.write((header + config_yaml(fitted.model_copy(update={"name": "custom"}))).encode())
    before, after = calibration.outcome(settings, cases), calibration.cross_validated(settings, cases)
    print(f"Before: {before.score:.2%} right, {before.settled_early:.2%} settled early")
    print(f"After:  {after.score:.2%} right, {after.settled_early:.2%} settled early (cross-validated by image)")
    print(f"pool.settle_at: {fitted.pool.settle_at}")
    finish(session, Tally(len(cases) + len(errors), len(errors), errors[:5]), f"Use it with: --config {out}")


if __name__ == "__main__":
    run(calibrate)
