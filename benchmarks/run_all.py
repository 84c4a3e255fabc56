"""Every benchmark in turn: run_all.py DATA [NAME]... Run it on an idle machine; all of them take two to three hours.

DATA holds questions/aokvqa-train.jsonl, aokvqa-val.jsonl and pope-val.jsonl, and the photos that they name.
"""

import subprocess
import sys
from pathlib import Path

import torch

from colavision.models.loading import pick_dtype

data, *only = sys.argv[1:]
train, val, pope = (f"{data}/questions/{name}.jsonl" for name in ("aokvqa-train", "aokvqa-val", "pope-val"))
# Emulated bf16 would make the stock script slower than a careful user's.
stock = "stock-bf16" if pick_dtype("auto", torch.device("cpu")) == torch.bfloat16 else "stock-fp32"
BENCHMARKS = {
    "start-up": ["start_up.py"],
    "towers": ["towers.py"],
    "stock": ["cola_speed.py", val, stock, "cola-cpu", "default-cpu", "--rounds", "2"],
    "presets": ["cola_speed.py", val, "cola-cpu", "default-cpu", "--limit", "250"],
    "six-a-photo": ["cola_speed.py", pope, stock, "cola-cpu", "default-cpu"],
    "serving": ["serving.py", "speed", train, "--scale", "0.5"],
    "soak": ["serving.py", "soak"],
    "training": ["training.py", train, "--model", "google/flan-t5-base", "--steps", "4"],
    "sweeps": ["sweeps.py", val, "--train", train],
    "mmicl": ["mmicl_speed.py", "--questions", "32"],
    "ofa": ["ofa_speed.py"],
    "reading": ["read_questions.py"],
    "scoring": ["scoring.py"],
    "scale": ["scale.py"],
}
if torch.cuda.is_available():
    BENCHMARKS["gpu"] = ["gpu.py"]
if unknown := set(only) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {unknown.pop()}. There are: {', '.join(BENCHMARKS)}.")
for name in only or BENCHMARKS:
    script, *arguments = BENCHMARKS[name]
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
