"""A sweep, cold and resumed, against running each of its configs alone with nothing shared.

python benchmarks/sweeps.py val.jsonl --train train.jsonl [--space shots-by-size] [--limit 20] [--config tiny]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from colavision.api import Cola
from tune_spaces.space import load_space
from tune_spaces.tasks import make_tasks
from tune_spaces.trials import make_trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--train", required=True)
    parser.add_argument("--space", default="shots-by-size", help="one with no fine-tuning")
    parser.add_argument("--grid", action="append", default=[])
    parser.add_argument("--config", default="cola-cpu")
    parser.add_argument("--limit", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ray_jobs.run_sweep", options.space, options.questions, f"--out={folder}"]
        command += [f"--{name}={getattr(options, name)}" for name in ("train", "config", "limit")]
        command += [f"--cache={folder}/shared", *(f"--grid={axis}" for axis in options.grid)]
        seconds = {}
        for run in ("cold", "resumed"):
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds[run] = time.perf_counter() - started
            report = json.loads(Path(folder, "sweep.json").read_text())
            trials = report["trials"]
            print(
                f"{run}: {seconds[run]:.1f} s for {len(trials)} trials; {sum(report['extracted'].values())} expert "
                f"calls in the extraction and {sum(it['expert_calls'] for it in trials)} in the trials; "
                f"{sum('coordinator' in it['loaded'] for it in trials)} coordinator load(s)"
            )

        # In one process and without Ray, which favours the baseline.
        space, started = load_space(options.space).narrowed(axes=options.grid), time.perf_counter()
        tasks = make_tasks([options.questions], [options.train])
        for number, trial in enumerate(make_trials(space, options.config, None, tasks)):
            list(Cola(trial.config, cache=f"{folder}/{number}").answer(options.questions, limit=options.limit))
        alone = time.perf_counter() - started
        print(f"each config alone: {alone:.1f} s")
        for run, taken in seconds.items():
            print(f"the {run} sweep is {alone / taken:.2f} times as fast")


if __name__ == "__main__":
    main()
