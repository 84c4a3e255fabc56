"""How time and memory grow with the number of questions, with an expert that costs nothing."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from PIL import Image
from processes import COLAVISION, measure

from colavision.models.base import Model
from colavision.records import Reply

PICTURES = 1000


class Trivial(Model):
    def answer(self, queries):
        return [Reply(query.text[-1], 1.0) for query in queries]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(PICTURES):
            Image.new("RGB", (2, 2), (number % 256, number // 256, 0)).save(folder / f"{number}.png")
        config = {"experts": {"A": {"kind": "scale:Trivial", "batch_size": 2000}}, "method": "vote"}
        (folder / "config.json").write_text(json.dumps(config))
        for size in parser.parse_args().sizes:
            with (folder / "q.jsonl").open("w") as file:
                file.writelines(f'{{"image": "{row % PICTURES}.png", "question": "Q{row}"}}\n' for row in range(size))
            command = [*COLAVISION, "answer", folder / "q.jsonl", "--config", folder / "config.json"]
            command += ["--out", folder / "p.jsonl", "--cache", folder / f"cache{size}"]
            for state in ("cold", "warm"):
                run = measure(command, os.environ | {"PYTHONPATH": str(Path(__file__).parent)})
                with (folder / "p.jsonl").open() as file:
                    assert sum(json.loads(line)["id"] == row for row, line in enumerate(file, 1)) == size
                rate = f"{size / run.seconds:,.0f} rows/s"
                print(f"{size:>9,} rows, {state}: {run.seconds:6.1f} s, {rate}, {run.gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
