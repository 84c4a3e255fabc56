"""The closing lines and exit status of a batch job."""

import typer

from colavision.clues.session import Session
from colavision.outputs.predictions import Tally
from ray_jobs.options import say


def finish(session: Session, tally: Tally, message: str) -> None:
    for name, usage in session.usage.items():
        say(f"{name}: {usage.computed:,} computed in {usage.seconds:.1f} s, {max(usage.cached, 0):,} from the cache")
    say(message)
    if tally.failed:
        say("\n  ".join([f"{tally.failed:,} of {tally.rows:,} rows failed, starting with:", *tally.first_errors]))
        raise typer.Exit(1)
