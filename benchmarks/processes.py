"""Runs the tools that are measured, each in its own process, so that none can end the run."""

import os
import statistics
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

Command = list[str | Path]
TIMEOUT_SECONDS = 300


class Failure(Exception):
    """A tool refused, crashed or gave a wrong answer."""


def finish(
    command: Command, environment: Mapping[str, str], seconds: int = TIMEOUT_SECONDS
) -> subprocess.CompletedProcess[str]:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} took over {seconds} s") from None
    if done.returncode != 0:
        lines = (done.stderr or done.stdout).strip().splitlines() or [f"status {done.returncode}"]
        cause = next((line for line in lines if "error:" in line.lower()), lines[0])
        raise Failure(f"{name}: {cause.split('error: ')[-1][:160]}")
    return done


def output(command: Command, seconds: int = TIMEOUT_SECONDS) -> str:
    return finish(command, {}, seconds).stdout


def wall_ms(command: Command, seconds: int = TIMEOUT_SECONDS) -> float:
    """The median of five runs, or of as many as start within 200 ms."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 200:
        start = time.perf_counter()
        output(command, seconds)
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)
