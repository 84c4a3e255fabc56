"""Timing a whole command, and the memory of everything that it starts."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

COLAVISION = [sys.executable, "-m", "ray_jobs.cli"]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # the peak, over all its processes, with shared pages counted once
    log: str


def measure(command, env=None, status=0):
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env=env)
        while True:
            try:
                code = process.wait(2)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, _memory(process))
        seconds = time.perf_counter() - start
        log.seek(0)
        text = log.read()
    if code != status:
        sys.exit(f"{command} ended with status {code}:\n{text}")
    return Measured(seconds, peak / 1e9, text)


def _memory(process):
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total
