"""Make a small MMICL from pretrained parts."""

from pathlib import Path
from typing import Annotated

import typer

from colavision.errors import ColaError
from ray_jobs.options import lasting, run, say


def assemble_mmicl(
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    vision: Annotated[str, typer.Option(help="The BLIP whose vision encoder to use.")] = "Salesforce/blip-vqa-base",
    language: Annotated[str, typer.Option(help="The language model.")] = "google/flan-t5-base",
    size: Annotated[int, typer.Option(min=16, max=1024, help="The side of an image, in pixels.")] = 224,
    queries: Annotated[int, typer.Option(min=1, max=256, help="Vectors for each image.")] = 8,
    layers: Annotated[int, typer.Option(min=1, max=48, help="The Q-Former's depth.")] = 2,
    width: Annotated[int, typer.Option(min=8, max=4096, help="The Q-Former's width.")] = 256,
    seed: int = 0,
) -> None:
    """Join a vision encoder and a language model with a new Q-Former, ready for train-mmicl."""
    if ":/" in str(out)[2:]:  # a URI
        raise ColaError("--out must be a folder on this machine. Copy it to the store afterwards.")
    out = Path(lasting(str(out))).expanduser()
    # Tuned folders name their base model, and would silently go wrong if it were replaced.
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ColaError(f"{out} already exists. Choose another --out, or remove it.")

    from colavision.mmicl.assembly import assemble

    vision, language = (str(Path(name).resolve()) if Path(name).is_dir() else name for name in (vision, language))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ColaError(f"Cannot make {out}: {error.strerror}.") from error
    assemble(out, vision, language, size=size, queries=queries, layers=layers, width=width, seed=seed)
    say(f"Wrote {out}. Train it with: colavision train-mmicl DATA --model {out} --stage 1 --out DIR")


if __name__ == "__main__":
    run(assemble_mmicl)
