#!/usr/bin/env python3
"""Checks that memory and step time grow neither with a run's length nor with the data's size.

Needs Python with numpy. docs/speed.md gives the method. Exits 1 if a target is missed.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import harness
import numpy
from harness import duration, ratios, spread, step_seconds
from processes import Training, status_bytes
from rows import DIGITS, ROWS, quoted
from serving import Message

ROW = ROWS["digits"]
MODEL = (
    f"seed: 1  model {{ {ROW.sconce_model} }}  optimizer {{ [sconce.adamw] {{ lr: {ROW.lr} }} }}"
)
# The least number of steps that is sure to be logged.
LOG_INTERVAL = 50
GROWTH = 100
MOST_MEMORY_RATIO = 1.02
MOST_TIME_RATIO = 1.1


def advance(run: Training, steps: int) -> Message:
    """Lets a stopped run take about so many steps, and returns that turn."""
    first, start = run.logged_step(), time.perf_counter()
    run.resume()
    run.wait_for_step(first + steps)
    run.pause()
    seconds, last = time.perf_counter() - start, run.logged_step()
    memory = status_bytes(run.process.pid, "VmRSS")
    return {"steps": last - first, "seconds": seconds, "step": last, "resident_bytes": memory}


def measure_length(train: Path, scratch: Path, steps: int, rounds: int) -> Message:
    """An old run takes its last tenth in turns with a young one, so that both meet one machine."""
    config = f"{MODEL}  data {{ batch_size: {ROW.batch}  [sconce.digits] {{}} }}"
    start = partial(Training, train, scratch, config, "trainer.max_epochs=-1")
    tenth = steps // 10
    with start() as old:
        marks = [advance(old, i * tenth - old.logged_step()) for i in range(1, 10)]
        with start() as young:
            advance(young, tenth // 10)
            runs = {"early": young, "late": old}
            turns: dict[str, list[Message]] = {name: [] for name in runs}
            for index in range(rounds):
                for name in harness.in_turn(runs, index):
                    turns[name].append(advance(runs[name], -(-tenth // rounds)))
    return {"marks": marks + turns["late"], **turns}


def measure_size(train: Path, scratch: Path, steps: int, rounds: int) -> Message:
    """Trains on the digits and on many copies of them, without the work at an epoch's end."""
    table = numpy.loadtxt(DIGITS, delimiter=",", dtype=numpy.int64)
    configs = {}
    for name, copies in (("small", 1), ("large", GROWTH)):
        path = scratch / f"{name}.npz"
        pixels = numpy.tile(table[:, :-1].astype(numpy.float32) / 16, (copies, 1))
        numpy.savez(path, input=pixels, target=numpy.tile(table[:, -1], copies))
        configs[name] = f"""{MODEL}
            data {{
              batch_size: {ROW.batch}  drop_last: true  val_fraction: 0  test_fraction: 0
              [sconce.arrays] {{ path: {quoted(path)} }}
            }}
            trainer {{ max_steps: {steps}  enable_checkpointing: false }}"""
    turns: dict[str, list[Message]] = {name: [] for name in configs}
    for index in range(rounds):
        for name in harness.in_turn(configs, index):
            with Training(train, scratch, configs[name]) as run:
                turns[name].append(run.finish())
    return turns


def print_results(results: Message) -> int:
    """Returns 1 if a target is missed, and else 0."""
    verdict = harness.Verdicts()

    def time_line(title: str, before: str, after: str) -> list[str]:
        first, second = (list(map(step_seconds, results[name])) for name in (before, after))
        growth = ratios(second, first)
        target = verdict(f"{MOST_TIME_RATIO}", median(growth) <= MOST_TIME_RATIO)
        return [title, duration(median(first)), duration(median(second)), spread(growth), target]

    first, *later = results["marks"]
    before, most = first["resident_bytes"], max(mark["resident_bytes"] for mark in later)
    memory_line = [
        f"resident memory: at step {first['step']:,}, and the most until {later[-1]['step']:,}",
        f"{before / 1e6:.1f} MB",
        f"{most / 1e6:.1f} MB",
        f"{most / before:.3f}",
        verdict(f"{MOST_MEMORY_RATIO}", most / before <= MOST_MEMORY_RATIO),
    ]
    harness.print_table(
        [ROW.title, "First", "Second", "Ratio", "At most"],
        [
            memory_line,
            time_line("a step with validation and checkpoints: early, and late", "early", "late"),
            time_line(f"a step on the digits, and on {GROWTH} times as many", "small", "large"),
        ],
    )
    return verdict.exit_status


def main() -> int:
    parser = harness.common_parser(__doc__)
    parser.add_argument("--steps", type=harness.positive, default=100_000, help="in the long run")
    flags = parser.parse_args()
    if flags.steps < 10 * LOG_INTERVAL * flags.rounds:
        parser.error(f"--steps must be at least {10 * LOG_INTERVAL} for each round")
    train = harness.program(flags.train, "tools:train")
    with tempfile.TemporaryDirectory() as scratch:
        results = measure_length(train, Path(scratch), flags.steps, flags.rounds)
        results |= measure_size(train, Path(scratch), flags.steps // 10, flags.rounds)
    harness.save(flags.json, {"processor": harness.processor(), **results})
    print(f"{harness.processor()}; {flags.rounds} rounds.\n")
    return print_results(results)


if __name__ == "__main__":
    sys.exit(main())
