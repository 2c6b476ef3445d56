#!/usr/bin/env python3
"""Measures trainer.strategy=fsdp: its memory on four ranks, and its speed beside FSDP2 on two.

Needs Python with torch, torchvision and transformers, two cores and 16 GB. docs/speed.md gives the
method. Exits 1 if a target is missed.
"""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import harness
from full_rows import SHARDED_ROWS, data_path
from full_size import Turns, take_turns, warm_steps
from harness import duration, ratios, spread, step_seconds
from processes import Worker
from ranks import receive_from_all
from serving import Message

MEMORY_TARGET = 0.4


def measure_memory(train: Path, scratch: Path) -> list[int]:
    """Returns the peak of one process, and the highest among four ranks."""
    with Worker.of_script("full_peer.py", "llama_400m", str(scratch)) as writer:
        writer.receive()
    run = partial(warm_steps, train, SHARDED_ROWS["llama_400m"], data_path("llama_400m", scratch))
    return [run(ranks)["peak_bytes"] for ranks in (1, 4)]


def measure_speed(train: Path, scratch: Path, rounds: int) -> Turns:
    row = SHARDED_ROWS["llama_100m"]
    with ExitStack() as stack:
        start = partial(Worker.of_script, "full_peer.py", "llama_100m", str(scratch))
        workers = [stack.enter_context(start(str(rank))) for rank in range(2)]
        theirs = receive_from_all(workers)[0]["parameters"]

        def fsdp2() -> Message:
            for worker in workers:
                worker.send({"steps": row.steps, "seconds": 0})
            return max(receive_from_all(workers), key=step_seconds)

        fsdp2()
        ours = partial(warm_steps, train, row, data_path("llama_100m", scratch), 2)
        turns = take_turns({"sconce": ours, "fsdp2": fsdp2}, rounds)
    harness.require_same_parameters({"sconce": turns["sconce"][0]["parameters"], "fsdp2": theirs})
    return turns


def main() -> int:
    flags = harness.common_parser(__doc__).parse_args()
    train = harness.program(flags.train, "tools:train")
    with tempfile.TemporaryDirectory() as scratch:
        whole, sharded = measure_memory(train, Path(scratch))
        turns = measure_speed(train, Path(scratch), flags.rounds)
    harness.save(flags.json, {"peak_bytes": [whole, sharded], "turns": turns})
    ours, theirs = (list(map(step_seconds, turns[side])) for side in ("sconce", "fsdp2"))
    gains, verdict = ratios(theirs, ours), harness.Verdicts()
    print(harness.processor(), end="\n\n")
    harness.print_table(
        ["Work", "Sharded", "Beside", "Ratio", "Target"],
        [
            [
                SHARDED_ROWS["llama_400m"].title,
                f"{sharded / 1e9:.2f} GB",
                f"{whole / 1e9:.2f} GB in one process",
                f"{sharded / whole:.2f}",
                verdict(f"{MEMORY_TARGET}", sharded / whole <= MEMORY_TARGET),
            ],
            [
                SHARDED_ROWS["llama_100m"].title,
                duration(median(ours)),
                f"{duration(median(theirs))} in FSDP2",
                spread(gains),
                verdict("1", median(gains) >= 1),
            ],
        ],
    )
    return verdict.exit_status


if __name__ == "__main__":
    sys.exit(main())
