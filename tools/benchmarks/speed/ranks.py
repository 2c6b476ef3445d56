#!/usr/bin/env python3
"""Trains the Fashion CNN on one rank and on two, beside PyTorch's DistributedDataParallel.

Needs Python with torch, and two cores. Each rank has one thread. docs/speed.md gives the method.
Exits 1 if a target is missed.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import harness
from harness import print_table, ratios, spread, step_seconds
from processes import Training, Worker
from rows import ROWS, Sources, sconce_config
from serving import Message

ROW = ROWS["fashion_cnn"]
# The jobs that run at once, and the ranks in each.
LAYOUTS = {"one": (1, 1), "two": (1, 2), "apart": (2, 1)}
SCALING_TARGET = 1.6


def run_sconce(train: Path, sources: Sources, steps: int, jobs: int, ranks: int) -> Message:
    """Returns the slowest job's turn, as ranks wait for their slowest too."""
    overrides = [f"trainer.max_steps={steps}", "trainer.threads=1", f"trainer.devices={ranks}"]
    start = partial(Training, train, sources.scratch, sconce_config(ROW, sources), *overrides)
    with ExitStack() as stack:
        runs = [stack.enter_context(start()) for _ in range(jobs)]
        return max((run.finish() for run in runs), key=step_seconds)


def run_ddp(workers: list[Worker], steps: int, jobs: int, ranks: int) -> Message:
    busy = workers[: jobs * ranks]
    for worker in busy:
        worker.send({"steps": steps, "seconds": 0, "together": ranks > 1})
    return max(receive_from_all(busy), key=step_seconds)


def receive_from_all(workers: list[Worker]) -> list[Message]:
    """Stops no rank before all have replied, since another may still need it."""
    replies = [worker.receive(pause=False) for worker in workers]
    for worker in workers:
        worker.pause()
    return replies


def measure(train: Path, sources: Sources, steps: int, rounds: int) -> dict[str, list[Message]]:
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                Worker.of_script("ddp_peer.py", ROW.name, str(rank), *sources.as_arguments())
            )
            for rank in range(2)
        ]
        theirs = receive_from_all(workers)[0]["parameters"]
        ours = run_sconce(train, sources, 1, *LAYOUTS["two"])["parameters"]
        harness.require_same_parameters({"sconce": ours, "ddp": theirs})
        for layout in ("two", "apart"):
            run_ddp(workers, 5, *LAYOUTS[layout])
        contenders: dict[str, Callable[[], Message]] = {}
        for name, shape in LAYOUTS.items():
            contenders[f"sconce/{name}"] = partial(run_sconce, train, sources, steps, *shape)
            contenders[f"ddp/{name}"] = partial(run_ddp, workers, steps, *shape)
        turns: dict[str, list[Message]] = {name: [] for name in contenders}
        for index in range(rounds):
            for name in harness.in_turn(contenders, index):
                turns[name].append(contenders[name]())
    return turns


def print_results(turns: dict[str, list[Message]]) -> int:
    """Returns 1 if a target is missed, and else 0."""
    times = {name: list(map(step_seconds, taken)) for name, taken in turns.items()}

    def rates(side: str, layout: str) -> list[float]:
        jobs, ranks = LAYOUTS[layout]
        return [jobs * ranks * ROW.batch / time for time in times[f"{side}/{layout}"]]

    def scaling(side: str) -> list[float]:
        return ratios(rates(side, "two"), rates(side, "one"))

    def cost(side: str) -> str:
        pairs = zip(times[f"{side}/two"], times[f"{side}/apart"], strict=True)
        return spread([1e3 * (together - apart) for together, apart in pairs], ".1f")

    def rate_line(title: str, layout: str) -> list[str]:
        ours, theirs = rates("sconce", layout), rates("ddp", layout)
        gains = ratios(ours, theirs)
        target = verdict("1", median(gains) >= 1) if layout == "two" else ""
        return [title, spread(ours, ",.0f"), spread(theirs, ",.0f"), spread(gains), target]

    verdict = harness.Verdicts()
    scales = verdict(f"{SCALING_TARGET}", median(scaling("sconce")) >= SCALING_TARGET)
    print_table(
        [f"{ROW.title} a rank", "Sconce", "DDP", "Ratio", "Target"],
        [
            rate_line("samples a second, one rank", "one"),
            rate_line("samples a second, two ranks", "two"),
            rate_line("samples a second, two separate jobs at once", "apart"),
            ["two ranks over one", spread(scaling("sconce")), spread(scaling("ddp")), "", scales],
            ["communication, ms a step", cost("sconce"), cost("ddp"), "", ""],
        ],
    )
    return verdict.exit_status


def main() -> int:
    parser = harness.common_parser(__doc__)
    parser.add_argument("--steps", type=harness.positive, default=50, help="in a turn")
    harness.add_fashion_flag(parser)
    flags = parser.parse_args()
    harness.require_fashion(parser, flags.fashion)
    if harness.core_count() < 2:
        parser.error("it needs two cores")
    train = harness.program(flags.train, "tools:train")
    with tempfile.TemporaryDirectory() as scratch:
        sources = Sources(flags.fashion.resolve(), text=Path(), scratch=Path(scratch))
        turns = measure(train, sources, flags.steps, flags.rounds)
    harness.save(flags.json, {"processor": harness.processor(), "turns": turns})
    print(f"{harness.processor()}; {flags.rounds} rounds of {flags.steps} steps.\n")
    return print_results(turns)


if __name__ == "__main__":
    sys.exit(main())
