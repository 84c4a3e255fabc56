"""How fast a large questions file is read, beside bare JSON parsing, and whether memory grows with its length."""

import json
import resource
import sys
import tempfile
import time
import uuid
from pathlib import Path

from colavision.inputs.questions import read_questions


def main(rows: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "questions.jsonl"
        with path.open("w") as file:
            for number in range(rows):
                row = {"id": uuid.uuid4().hex, "image": f"photos/{number}.jpg", "question": "What animal is this?"}
                print(json.dumps(row | {"choices": ["cat", "dog", "fox", "owl"], "answer": "fox"}), file=file)
        start = time.process_time()
        with path.open() as file:
            for line in file:
                json.loads(line)
        bare = time.process_time() - start
        sum(1 for _ in read_questions(path, limit=rows // 10))
        peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        assert sum(question.error is None for question in read_questions(path)) == rows
        seconds = time.process_time() - start
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / peak
    print(f"{rows / seconds:,.0f} rows a CPU second, {seconds / bare:.1f} times as long as json.loads alone")
    print(f"Peak memory for {rows:,} rows is {growth:.2f} times that for {rows // 10:,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
