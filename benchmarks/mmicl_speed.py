"""What encoding each image once saves, in 4-shot inference and in training.

    python benchmarks/mmicl_speed.py [--model FOLDER_OR_NAME]

Without --model, it assembles BLIP's ViT-B at 224 pixels with FLAN-T5-small. Speed does not depend on training.
"""

import tempfile
import time
from pathlib import Path

import mmicl_shapes as shapes
import torch
import typer

from colavision.config import ModelSpec
from colavision.config.training import TrainSettings
from colavision.inputs.images import identify
from colavision.mmicl.assembly import assemble
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.data import write_examples
from colavision.mmicl.expert import MmiclExpert
from colavision.mmicl.prompts import Example, passages
from colavision.records import Picture, Query
from colavision.training.folder import RunFolder
from colavision.training.loop import train
from colavision.training.mmicl import MmiclRecipe
from colavision.training.mmicl_rows import training_examples
from colavision.training.workers import Worker

QUESTION = "What colour is the shape?"
BATCH = 8


@torch.inference_mode()
def inference(model: str, solved: list[tuple[Query, str]]) -> None:
    """The baseline is the same code and batches, with every showing of an image passed off as a new image."""
    expert = MmiclExpert(ModelSpec(kind="mmicl", model=model, answer_tokens=4))
    shots, asked = tuple(solved[:4]), [query for query, _ in solved[4:]]

    def renamed(query: Query, suffix: str) -> Query:
        pictures = tuple(picture._replace(digest=f"{picture.digest} {suffix}") for picture in query.pictures)
        return query._replace(pictures=pictures, shots=tuple((renamed(one, suffix), said) for one, said in query.shots))

    def timed(queries: list[Query]) -> tuple[float, int, list[str]]:
        start, before = time.perf_counter(), expert.features.encoded
        texts = [
            reply.text for at in range(0, len(queries), BATCH) for reply in expert.answer(queries[at : at + BATCH])
        ]
        return time.perf_counter() - start, expert.features.encoded - before, texts

    queries = [query._replace(shots=shots) for query in asked]
    timed([renamed(query, "warm-up") for query in queries[:BATCH]])
    slow, many, expected = timed([renamed(query, str(number)) for number, query in enumerate(queries)])
    quick, few, texts = timed(queries)
    print(
        f"4-shot inference, {len(queries)} questions: {slow:.2f} s for {many} images, {quick:.2f} s for {few}; "
        f"{slow / quick:.2f} times as fast; the answers are {'the same' if texts == expected else 'different'}"
    )


def training(model: str, rows: list[tuple[Query, str]], folder: Path) -> None:
    """Stage II on three-image questions, whose images are all different."""
    write_examples([[Example(passages(query), answer) for query, answer in rows]], file := str(folder / "mic.parquet"))
    tokens = Checkpoint(model).tokens(2048)
    examples = [example.row for example in training_examples([file], tokens, print)]

    def epoch_seconds(name: str, features: str, **length: int) -> float:
        recipe = MmiclRecipe(model, 2, tokens.placeholder, str(folder / features), ModelSpec(kind="matcher"))
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        worker = Worker(lambda: examples, len(examples), device)
        return train(recipe, None, TrainSettings(batch_size=BATCH, **length), RunFolder(folder / name), worker).seconds

    epoch_seconds("warm-up", "unused", max_steps=1)
    first, later = (epoch_seconds(name, "features", epochs=1) for name in ("first", "later"))
    print(
        f"Stage II, {len(examples)} examples: {first:.2f} s for the first epoch, {later:.2f} s for a later one; "
        f"{first / later:.2f} times as fast"
    )


def main(model: str = "", questions: int = 64) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not model:
            parts = ("Salesforce/blip-vqa-base", "google/flan-t5-small")
            assemble(folder / "model", *parts, size=224, queries=8, layers=2, width=256)
            model = str(folder / "model")
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        drawn = shapes.draw(folder / "shapes", 3 * questions + 4, seed=0)
        pictures, colours = [identify(Picture(item["image"])) for item in drawn], [item["colour"] for item in drawn]
        inference(model, [(Query(QUESTION, (pictures[at],)), colours[at]) for at in range(questions + 4)])
        triples = [
            (Query("What colour is <image0>?", tuple(pictures[at : at + 3])), colours[at])
            for at in range(0, 3 * questions, 3)
        ]
        training(model, triples, folder)


if __name__ == "__main__":
    typer.run(main)
