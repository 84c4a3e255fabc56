"""`colavision answer`, from a cold cache and then a warm one, beside the stock script on the same questions.

A contender is a preset, or stock-bf16 or stock-fp32. "Steady" leaves out starting Python and Ray, and loading weights,
except for our BLIP, which loads during its first batch. Every other round runs the contenders backwards, and the last
lines are means over the rounds, so that a machine's drift weighs on all of them alike.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from processes import COLAVISION, measure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("questions", type=Path)
parser.add_argument("contenders", nargs="*", default=["stock-bf16", "cola-cpu", "default-cpu"])
parser.add_argument("--limit", type=int, default=128)
parser.add_argument("--rounds", type=int, default=1)
parser.add_argument("--keep", type=Path, help="a new folder in which to keep the predictions and caches")
arguments = parser.parse_args()
rows = [json.loads(line) for line in arguments.questions.read_text().splitlines()[: arguments.limit]]
print(f"{len(rows)} questions about {len({row['image'] for row in rows})} photos")


class Run(NamedTuple):
    whole: float
    steady: float
    gigabytes: float
    said: list[str]


def run(name, folder):
    out, is_stock = folder / f"{name}.jsonl", name.startswith("stock-")
    if is_stock:
        script = Path(__file__).with_name("stock_cola.py")
        command = [sys.executable, script, arguments.questions, out, name.removeprefix("stock-"), len(rows)]
    else:
        command = [*COLAVISION, "answer", arguments.questions, "--config", name, "--limit", len(rows)]
        command += ["--out", out, "--cache", folder / name]
    cold = measure(command)
    steady = sum(map(float, re.findall(r"computed in ([\d.]+) s", cold.log)))
    warm = "" if is_stock else f", warm {measure(command).seconds:.1f} s"
    print(f"{folder.name}, {name}: whole {cold.seconds:.1f} s, steady {steady:.1f} s{warm}", flush=True)
    said = [json.loads(line)["prediction"] for line in out.read_text().splitlines()]
    return Run(cold.seconds, steady, cold.gigabytes, said)


runs = {name: [] for name in arguments.contenders}
with tempfile.TemporaryDirectory() as scratch:
    for number in range(1, arguments.rounds + 1):
        (folder := Path(arguments.keep or scratch, f"round-{number}")).mkdir(parents=True)
        for name in runs if number % 2 else reversed(runs):
            runs[name].append(run(name, folder))

first = None
for name, own in runs.items():
    wholes, steadies, peaks, (said, *_) = zip(*own, strict=True)
    whole, steady = mean(wholes), mean(steadies)
    first = first or Run(whole, steady, max(peaks), said)
    right = mean(text == row.get("answer") for text, row in zip(said, rows, strict=True))
    same = sum(one == other for one, other in zip(said, first.said, strict=True))
    print(
        f"{name:12} whole {whole:6.1f} s ({first.whole / whole:.2f}x), steady {steady:6.1f} s "
        f"({first.steady / steady:.2f}x), {max(peaks):.1f} GB, {right:.2%} right, {same} as the first"
    )
