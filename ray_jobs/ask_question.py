"""One question, answered in this process."""

import json
from typing import Annotated

import typer

from ray_jobs import options
from ray_jobs.options import configure, run, say


def ask(
    images: Annotated[list[str], typer.Argument(help="One or more images, or a video.")],
    question: Annotated[str, typer.Option("--question", "-q", help="<image0>, <image1>... refer to the images.")],
    choices: options.Choices = None,
    config: options.ConfigName = None,
    overrides: options.Overrides = None,
    coordinator: options.Coordinator = None,
    cache: options.Cache = None,
    min_confidence: options.MinConfidence = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also print the rationale and each expert's clues.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole prediction row.")] = False,
) -> None:
    """Answer one question, without starting Ray."""
    settings = configure(config, overrides, coordinator, min_confidence)

    from colavision.api import Cola

    prediction = Cola(settings, cache=cache).ask(images, question, choices or ())
    if as_json:
        print(json.dumps(prediction.as_row(), ensure_ascii=False))
        return
    print(prediction.prediction)
    if prediction.confidence is not None:
        say(f"Confidence: {prediction.confidence:.2%}{' (needs review)' if prediction.review else ''}")
    if explain:
        if prediction.rationale:
            print(f"Rationale: {prediction.rationale}")
        else:
            say("There is no rationale: those come from a coordinator trained with template.rationale=true.")
        for name, clue in prediction.clues.items():
            sure = "" if clue.confidence is None else f" ({clue.confidence:.0%})"
            said = [clue.caption and f"sees {clue.caption!r}", clue.answer and f"answers {clue.answer!r}{sure}"]
            print(name, " and ".join(filter(None, said)))


if __name__ == "__main__":
    run(ask)
