"""The commands that should feel instant, and `ask`, beside a bare start of Python."""

import sys
import tempfile

from processes import COLAVISION, measure

from colavision.examples import QUESTIONS

with tempfile.TemporaryDirectory() as folder:
    with open(f"{folder}/p.jsonl", "w") as file:  # noqa: PTH123
        file.write('{"id": "astronaut-1", "prediction": "astronaut"}\n')
    ask = [*COLAVISION, "ask", QUESTIONS.with_name("cat.jpg"), "-q", "What animal is this?", "--cache", folder]
    commands = {
        "python": ([sys.executable, "-c", ""], 0),
        "--help": ([*COLAVISION, "--help"], 0),
        "a config error": ([*COLAVISION, "extract", QUESTIONS, "--set", "shot=2"], 2),
        "score": ([*COLAVISION, "score", QUESTIONS, f"{folder}/p.jsonl", "--limit", 1], 0),
        "ask, cold": (ask, 0),
        "ask, warm": (ask, 0),
    }
    for name, (command, status) in commands.items():
        print(f"{name:15} {measure(command, status=status).seconds:.2f} s", flush=True)
