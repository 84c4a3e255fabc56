"""Build MIC data for train-mmicl."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colavision.errors import ColaError
from ray_jobs.options import Dataset, Images, Limit, lasting, run, say

if TYPE_CHECKING:
    from colavision.mmicl.sources import Source

_SHOWN_FAULTS = 5


def build_mic(
    sources: Annotated[list[str], typer.Argument(help="Labelled question files, or YAML lists of sources.")],
    out: Annotated[str, typer.Option(help="The .parquet file to write.")],
    dataset: Dataset = None,
    images: Images = None,
    task: Annotated[str | None, typer.Option(help="Whose instructions to use. By default, guessed.")] = None,
    shots: Annotated[int, typer.Option(min=0, max=32, help="Each example gets from 0 to N exemplars.")] = 4,
    size: Annotated[
        int | None, typer.Option(min=1, max=10**8, help="Examples to write. By default, as many as rows.")
    ] = None,
    seed: int = 0,
    limit: Limit = None,
) -> None:
    """Mix labelled questions into interleaved, in-context training examples. --dataset also takes llava and mic."""
    from colavision import storage
    from colavision.mmicl.data import write_examples
    from colavision.mmicl.mixing import draws
    from colavision.mmicl.prompts import Example
    from colavision.mmicl.sources import read_items

    if not out.lower().endswith(".parquet"):
        raise ColaError(f"MIC data is Parquet, so --out must end in .parquet, which {out} does not.")
    listed = _listed(sources, {"dataset": dataset, "images": images, "task": task, "limit": limit})
    if storage.absolute(out) in {storage.absolute(source.path) for source in listed}:
        raise ColaError(f"{out} is one of the sources. Choose another --out.")
    out = lasting(out)
    faults: list[str] = []
    pools = []
    for source in listed:
        known = len(faults)
        if not (items := read_items(source, faults.append)):
            raise ColaError(f"{source.path} has no row to learn from. {' '.join(faults[known : known + 1])}")
        pools.append((source, items))

    from actors import cluster
    from actors.mic import build_examples

    cluster.connect()
    for source in listed:
        cluster.require_shared(storage.absolute(source.images or source.path), "The images")
    written: Counter[str] = Counter()

    def sound(batches: Iterable[list[Example | str]]) -> Iterator[list[Example]]:
        for batch in batches:
            faults.extend(result for result in batch if isinstance(result, str))
            examples = [result for result in batch if isinstance(result, Example)]
            written.update(example.source for example in examples)
            yield examples
        if not written:
            raise ColaError(f"No example could be built. {faults[-1]}")

    total = size or sum(len(items) for _, items in pools)
    write_examples(sound(build_examples(draws(pools, total, shots, seed))), out)
    shares = ", ".join(f"{count:,} from {name}" for name, count in written.most_common())
    say(f"Wrote {written.total():,} examples to {out}: {shares}.")
    if distinct := list(dict.fromkeys(faults)):
        say("\n  ".join([f"Left out {len(distinct):,} row(s):", *distinct[:_SHOWN_FAULTS]]))
        raise typer.Exit(1)


def _listed(paths: list[str], options: dict[str, Any]) -> list[Source]:
    """The command's options apply to every source that does not have its own."""
    from colavision.mmicl.sources import Source, read_mix
    from colavision.mmicl.templates import TEMPLATES

    if options["task"] not in (None, *TEMPLATES):
        raise ColaError(f"There is no task {options['task']!r}. Use one of {', '.join(TEMPLATES)}.")
    sources = []
    for path in paths:
        entries = read_mix(path) if path.lower().endswith((".yaml", ".yml")) else [Source(path=path)]
        if not entries:
            raise ColaError(f"{path} lists no sources. Add an entry with a `path`.")
        sources += [Source(**options | entry.model_dump(exclude_none=True)) for entry in entries]
    return sources


if __name__ == "__main__":
    run(build_mic)
