#!/usr/bin/env python3
"""Runs every check that needs a GPU, and writes a table of the results.

Run it from the unpacked archive of //tools/gpu:checks, with the Python that has PyTorch. Exits 1
if a check fails. docs/gpu.md describes the checks.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import behaviour
import step_times
from programs import ROOT, CheckFailed, CheckSkipped, Programs

# A check returns what it measured, or raises.
Check = Callable[[Programs], str]
PRECISIONS = ("fp32", "bf16_mixed", "fp16_mixed", "fp64")
ACCURACIES = ("tf32=false", "tf32=true", "precision=bf16_mixed", "precision=fp16_mixed")

# The most telling come first. The checks of the first part run side by side.
PARTS: list[dict[str, Check]] = [
    {
        "libraries": behaviour.libraries,
        "tests of the trainer": partial(behaviour.tests, "OnGpu"),
        "tests of CUDA's kernels": partial(behaviour.tests, "OnCuda"),
        **{f"agreement with the CPU, {n} bits": partial(behaviour.agreement, n) for n in (64, 32)},
        "resuming": behaviour.resuming,
        "moving a checkpoint": behaviour.moving,
        **{f"accuracy, {option}": partial(behaviour.accuracy, option) for option in ACCURACIES},
        "out of memory": behaviour.out_of_memory,
        "two processes": behaviour.two_processes,
    },
    {f"smoke, {precision}": partial(behaviour.smoke, precision) for precision in PRECISIONS},
    {f"step time, {row}": partial(step_times.compare, row) for row in step_times.SMALL},
    {f"step time, {row}": partial(step_times.compare, row) for row in step_times.LARGE},
]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", type=int, action="append", choices=range(1, len(PARTS) + 1))
    parser.add_argument("--only", action="append", metavar="WORD", help="checks so named")
    parser.add_argument("--output", type=Path, default=Path("gpu_results.md"))
    flags = parser.parse_args()
    if not flags.output.parent.is_dir():
        parser.error(f"--output: {flags.output.parent} is not a folder")
    if not (ROOT / "bin/train").exists():
        parser.error("run the copy in the archive of //tools/gpu:checks")
    return flags


def table_row(programs: Programs, named: tuple[str, Check]) -> str:
    name, check = named
    start = time.monotonic()
    try:
        result, detail = "passed", check(programs)
    except CheckSkipped as reason:
        result, detail = "skipped", str(reason)
    except CheckFailed as cause:
        result, detail = "**failed**", str(cause)
    detail = " ".join(detail.replace("|", "/").split())
    return f"| {name} | {result} | {time.monotonic() - start:.0f} | {detail} |"


def main() -> int:
    flags = parse_flags()
    chosen = {
        number: [
            named
            for named in PARTS[number - 1].items()
            if not flags.only or any(word in named[0] for word in flags.only)
        ]
        for number in flags.part or range(1, len(PARTS) + 1)
    }
    if not any(chosen.values()):
        sys.exit("--only matches no check")
    failed = False
    with tempfile.TemporaryDirectory() as scratch, flags.output.open("w") as table:

        def write(line: str) -> None:
            for out in (sys.stdout, table):
                print(line, file=out, flush=True)

        programs = Programs(Path(scratch))
        try:
            write(f"```\n{programs.run('train', '--version')}```\n")
            programs.fit("trainer.max_steps=1")
        except CheckFailed as cause:
            sys.exit(f"It cannot train on a GPU: {cause}")
        write("| Check | Result | Seconds | Detail |\n| --- | --- | --- | --- |")
        for number, checks in chosen.items():
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8) if number == 1 else 1) as pool:
                for row in pool.map(partial(table_row, programs), checks):
                    failed |= "**failed**" in row
                    write(row)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
