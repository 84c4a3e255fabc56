"""Generated pictures of one coloured shape, and questions that need the right one of three."""

import json
import random
from pathlib import Path

from PIL import Image, ImageDraw

COLOURS = {
    "red": (215, 35, 35),
    "green": (35, 160, 55),
    "blue": (35, 70, 220),
    "yellow": (235, 215, 30),
    "purple": (140, 40, 175),
    "black": (20, 20, 20),
}
SHAPES = {"circle": 60, "square": 4, "triangle": 3}  # by number of sides
SIDE = 128


def draw(folder: Path, count: int, seed: int) -> list[dict[str, str]]:
    """Size, place, turn, shade and background vary, so that no two pictures are alike."""
    chance = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    pictures = []
    for number in range(count):
        colour, shape = chance.choice(list(COLOURS)), chance.choice(list(SHAPES))
        radius = chance.randint(30, 52)
        centre = [chance.randint(radius, SIDE - radius) for _ in "xy"]
        image = Image.new("RGB", (SIDE, SIDE), (chance.randint(215, 255),) * 3)
        shade = tuple(value + chance.randint(-20, 20) for value in COLOURS[colour])
        ImageDraw.Draw(image).regular_polygon((*centre, radius), SHAPES[shape], chance.uniform(-15, 15), shade)
        image.save(folder / f"{number}.png")
        pictures.append({"image": str(folder / f"{number}.png"), "colour": colour, "shape": shape})
    return pictures


def captions(pictures: list[dict[str, str]]) -> list[dict]:
    return [
        {"image": item["image"], "question": "Describe the image.", "answer": f"a {item['colour']} {item['shape']}"}
        for item in pictures
    ]


def questions(pictures: list[dict[str, str]], count: int, seed: int) -> list[dict]:
    """The three shapes differ in colour, so a model that ignores the reference gets a third right at best."""
    chance = random.Random(seed)
    by_colour = {colour: [item for item in pictures if item["colour"] == colour] for colour in COLOURS}
    rows = []
    for _ in range(count):
        shown = [chance.choice(by_colour[colour]) for colour in chance.sample(list(COLOURS), 3)]
        asked = chance.randrange(3)
        reference = chance.choice([f"image {asked}", f"<image{asked}>"])
        question = f"what colour is the shape in {reference}?"
        rows.append(
            {"images": [item["image"] for item in shown], "question": question, "answer": shown[asked]["colour"]}
        )
    return rows


def shuffled(rows: list[dict], seed: int) -> list[dict]:
    """The same questions and answers, with each row's images in a random order."""
    chance = random.Random(seed)
    return [row | {"images": chance.sample(row["images"], len(row["images"]))} for row in rows]


def write(file: Path, rows: list[dict]) -> str:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)
