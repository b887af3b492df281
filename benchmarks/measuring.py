"""Timing contestants in turn, each in a fresh process, so that a machine's drift falls on all alike."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

Figures = dict[str, float]

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def python(*arguments: object, **environment: str) -> Figures:
    """Run Python in a fresh process. Return the figures that it printed last as JSON, or else its seconds."""
    started = time.perf_counter()
    output = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    last = output.strip().rpartition("\n")[2]
    return dict(json.loads(last)) if last.startswith("{") else {"seconds": time.perf_counter() - started}


def peak_gigabytes() -> float:
    """Return this process's largest resident size, on Linux. getrusage would count its parent's too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def described(figures: Figures) -> str:
    return ", ".join(f"{value:.5g} {unit}" for unit, value in figures.items())


def take_turns(title: str, contestants: Mapping[str, Callable[[], Figures]], rounds: int) -> None:
    """Print each figure's median, and the median and range of its ratio to the first contestant's in the same round."""
    turns: list[dict[str, Figures]] = [{} for _ in range(rounds)]
    failed: list[str] = []
    for turn, (name, measure) in itertools.product(turns, contestants.items()):
        if name in failed:
            continue
        try:
            turn[name] = measure()
            print(f"{name}: {described(turn[name])}", file=sys.stderr, flush=True)
        except subprocess.CalledProcessError:  # The others still get their figures.
            failed.append(name)
    finished = [name for name in contestants if name not in failed]
    print(f"\n{title}; {rounds} round(s)")
    for name in finished:
        for unit in turns[0][name]:
            line = f"  {name:<28}{median(turn[name][unit] for turn in turns):>10.5g} {unit:<18}"
            first = finished[0]
            if name != first:
                ratios = [turn[name][unit] / turn[first][unit] for turn in turns]
                line += f"{median(ratios):.2f} times the first ({min(ratios):.2f} to {max(ratios):.2f})"
            print(line.rstrip(), flush=True)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")
