"""`colavision answer`, from a cold cache and then a warm one, beside the stock script on the same questions.

A contender is a preset, or stock-bf16 or stock-fp32. "Steady" leaves out starting Python and Ray, and loading weights,
except for our BLIP, which loads during its first batch.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

from processes import COLAVISION, measure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("questions", type=Path)
parser.add_argument("contenders", nargs="*", default=["stock-bf16", "cola-cpu", "default-cpu"])
parser.add_argument("--limit", type=int, default=128)
parser.add_argument("--keep", type=Path, help="a new folder in which to keep the predictions and caches")
arguments = parser.parse_args()
rows = [json.loads(line) for line in arguments.questions.read_text().splitlines()[: arguments.limit]]
print(f"{len(rows)} questions about {len({row['image'] for row in rows})} photos")

with tempfile.TemporaryDirectory() as scratch:
    folder, first = arguments.keep or Path(scratch), None
    folder.mkdir(exist_ok=not arguments.keep)
    for name in arguments.contenders:
        out, is_stock = folder / f"{name}.jsonl", name.startswith("stock-")
        if is_stock:
            script = Path(__file__).with_name("stock_cola.py")
            command = [sys.executable, script, arguments.questions, out, name.removeprefix("stock-"), len(rows)]
        else:
            command = [*COLAVISION, "answer", arguments.questions, "--config", name, "--limit", len(rows)]
            command += ["--out", out, "--cache", folder / name]
        run = measure(command)
        steady = sum(map(float, re.findall(r"computed in ([\d.]+) s", run.log)))
        said = [json.loads(line)["prediction"] for line in out.read_text().splitlines()]
        right = sum(text == row.get("answer") for text, row in zip(said, rows, strict=True)) / len(rows)
        first = first or (run.seconds, steady, said)
        same = sum(one == other for one, other in zip(said, first[2], strict=True))
        print(
            f"{name:12} whole {run.seconds:6.1f} s ({first[0] / run.seconds:.2f}x), steady {steady:6.1f} s "
            f"({first[1] / steady:.2f}x), {run.gigabytes:.1f} GB, {right:.2%} right, {same} as the first"
            + ("" if is_stock else f", warm {measure(command).seconds:.1f} s"),
            flush=True,
        )
