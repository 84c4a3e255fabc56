"""What in its prompt the coordinator's answer depends on."""

from typing import Annotated

import typer

from colavision import storage
from colavision.errors import ColaError
from ray_jobs import options
from ray_jobs.options import configure, run, say


def saliency(
    images: Annotated[list[str], typer.Argument(help="One or more images, or a video.")],
    question: Annotated[str, typer.Option("--question", "-q", help="<image0>, <image1>... refer to the images.")],
    choices: options.Choices = None,
    answer: Annotated[str | None, typer.Option(help="Explain this answer, not the coordinator's own.")] = None,
    out: Annotated[str | None, typer.Option(help="Also write the prompt to this .html file.")] = None,
    config: options.ConfigName = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
) -> None:
    """Show the coordinator's prompt for one question, shaded by how much each token moves the answer."""
    from colavision.inputs.questions import make_question

    if out and not out.lower().endswith((".html", ".htm")):
        raise ColaError(f"--out writes a web page, so {out} must end in .html.")
    settings = configure(config, overrides, coordinator)
    asked = make_question(question, images, choices or [])

    from colavision.coordinator.saliency import explain
    from colavision.reports.saliency import print_saliency, render_saliency

    explained = explain(settings, asked, answer, cache)
    print_saliency(explained)
    if out:
        with storage.replacing(out := options.lasting(out)) as file:
            file.write(render_saliency(explained).encode(errors="replace"))
        say(f"The page is {out}")


if __name__ == "__main__":
    run(saliency)
