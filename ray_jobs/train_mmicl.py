"""Train one stage of MMICL on Ray Train and DeepSpeed."""

from typing import TYPE_CHECKING, Annotated

import typer

from colavision.errors import ColaError
from ray_jobs.options import ConfigName, Overrides, configure, lasting, run, say

if TYPE_CHECKING:
    from colavision.config import Config


def train_mmicl(
    data: Annotated[list[str], typer.Argument(help="Files from build-mic.")],
    out: Annotated[str, typer.Option(help="A folder or URI for the run. The same command resumes it.")],
    stage: Annotated[
        int, typer.Option(min=1, max=2, help="1: Q-Former and projection. 2: projection, query and value weights.")
    ] = 2,
    model: Annotated[
        str | None, typer.Option(help="A BLIP-2, InstructBLIP or MMICL: a name or a folder. By default, the config's.")
    ] = None,
    config: ConfigName = None,
    overrides: Overrides = None,
) -> None:
    """Train MMICL. The folder then answers questions with --config OUT/config.yaml."""
    from colavision import storage
    from colavision.mmicl.data import check_format

    if not (model or config):
        raise ColaError("Say where to start: --model NAME_OR_DIR, or a preset such as --config mmicl-paper.")
    settings = configure(config or "mmicl", overrides, None)
    for file in data:
        check_format(file)
    name, out = _starting_model(model, settings), lasting(out)

    from actors import cluster
    from actors.training import fit, run_identity
    from colavision.mmicl.checkpoints import Checkpoint
    from colavision.training.folder import RunFolder
    from colavision.training.mmicl import PANEL, MmiclRecipe
    from colavision.training.mmicl_rows import SCHEMA, training_examples
    from colavision.training.splits import write_splits

    checkpoint, folder = Checkpoint(name), RunFolder(out)
    tokens = checkpoint.tokens(settings.train.max_tokens)
    recipe = MmiclRecipe(name, stage, tokens.placeholder, f"{folder.work}/features", settings.matcher)
    folder.claim(run_identity(recipe, settings.train))
    faults: list[str] = []
    splits = write_splits(training_examples(data, tokens, faults.append), SCHEMA, settings.train, folder.data)
    if faults:
        say(f"Left out {len(faults):,} example(s), such as {faults[0]}")
    if splits.overlapping:
        say(f"Left out {splits.overlapping:,} example(s) that show a held-out image. train.validation=0 keeps them.")
    cluster.connect()
    for location in {name, checkpoint.base}:
        if location.startswith("/"):
            cluster.require_shared(location, "The model")
    history = fit(recipe, splits.train, splits.validation, settings.train, out, say=say)
    store, path = storage.filesystem(recipe.features)
    if store.exists(path):
        store.rm(path, recursive=True)
    say(f"Stage {stage} kept the weights of step {history.best_step}. Use them with --config {out}/{PANEL}")
    if faults:
        raise typer.Exit(1)


def _starting_model(model: str | None, settings: Config) -> str:
    from pathlib import Path

    from colavision import storage
    from colavision.config import ModelSpec
    from colavision.models import hub

    model = model or next((spec.model for spec in settings.experts.values() if spec.kind == "mmicl"), None)
    if not model:
        raise ColaError(f"The config {settings.name} has no expert of kind mmicl. Give --model NAME_OR_DIR.")
    if Path(model).expanduser().is_dir() or model.startswith((".", "~", "/")):
        hub.version(model := storage.absolute(model))  # refuses a missing folder
    return hub.pin(ModelSpec(kind="mmicl", model=model)).model


if __name__ == "__main__":
    run(train_mmicl)
