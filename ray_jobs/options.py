"""What the commands share: their options, their output streams and their exit statuses."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import colavision
from colavision import storage
from colavision.errors import ColaError

if TYPE_CHECKING:
    from colavision.config import Config

Questions = Annotated[str, typer.Argument(help="A questions file, a folder of images, or a benchmark's own file.")]
ConfigName = Annotated[
    str | None, typer.Option("--config", help="A preset or YAML file. By default, for the hardware.")
]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Coordinator = Annotated[str | None, typer.Option(help="A language model's name, or a trained folder.")]
Cache = Annotated[str | None, typer.Option(envvar="COLAVISION_CACHE", help="The clue cache's folder or URI.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only the first N questions.")]
Dataset = Annotated[str | None, typer.Option(help="Read the file as this benchmark publishes it.")]
Images = Annotated[str | None, typer.Option(help="The folder that holds the file's images.")]
FolderQuestion = Annotated[str | None, typer.Option("--question", "-q", help="What to ask of every image.")]
Choices = Annotated[list[str] | None, typer.Option("--choice", help="A possible answer; give it once for each.")]
MinConfidence = Annotated[float | None, typer.Option(min=0, max=1, help="Mark less sure rows for review.")]


def say(message: str) -> None:
    """Progress and logs go to stderr, so that stdout holds only results."""
    print(message, file=sys.stderr, flush=True)


def configure(
    config: str | None, overrides: list[str] | None, coordinator: str | None, min_confidence: float | None = None
) -> Config:
    from colavision.config import load_config

    marking = [] if min_confidence is None else [f"min_confidence={min_confidence:f}"]
    settings = load_config(config, [*(overrides or []), *marking], coordinator)
    say(f"Config: {settings.name}")
    return settings


def lasting(location: str) -> str:
    """Under `ray job submit --working-dir`, a relative path would land in a copy that Ray later deletes."""
    if "runtime_resources" not in Path.cwd().parts or storage.is_uri(location):
        return location
    return storage.absolute(location, str(storage.home() / "runs"))


def run(*commands: Callable[..., Any]) -> None:
    """Run one function as a script, or several as subcommands. A user's mistake is one message and status 2."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, help=colavision.__doc__)
    for command in commands:
        app.command()(command)
    try:
        app()
    except ColaError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except Exception as error:
        # Cloud clients raise their own errors, such as for missing credentials, from any call on a URI.
        if not type(error).__module__.startswith(("botocore", "gcsfs", "google.auth")):
            raise
        say(f"Error: Cannot reach the storage: {error}")
        sys.exit(2)
