#!/usr/bin/env python3
"""Runs every check that needs a GPU, and writes a table of the results.

Step times need a Python with torch and torchvision, and are skipped without. Exits 1 if a check
fails. docs/gpu.md describes the checks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import behaviour
import step_times
from programs import ROOT, CheckFailed, CheckSkipped, Programs

TARGETS = {"train": "tools:train", "smoke": "tools:smoke", "tests": "tools/gpu:placement_test"}


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["gpu", "cpu"], default="gpu", help="cpu tries this script itself"
    )
    parser.add_argument("--output", type=Path, default=Path("gpu_results.md"))
    parser.add_argument("--only", action="append", metavar="WORD", help="checks so named")
    parser.add_argument("--entries", default="", metavar="WORD", help="the zoo's entries so named")
    parser.add_argument("--steps", type=int, default=300, help="in each timed run")
    parser.add_argument("--rounds", type=int, default=3, help="of timed runs")
    for name, target in TARGETS.items():
        parser.add_argument(f"--{name}", type=Path, help=f"a built //{target}; unset, it is built")
    flags = parser.parse_args()
    if min(flags.steps, flags.rounds) < 1:
        parser.error("--steps and --rounds must be at least 1")
    if not flags.output.parent.is_dir():
        parser.error(f"--output: {flags.output.parent} is not a folder")
    return flags


def find_program(flags: argparse.Namespace, name: str) -> Path:
    path: Path | None = getattr(flags, name)
    if path is None:
        config = ["--config=cuda"] if flags.device == "gpu" else []
        if subprocess.call(["./bazelw", "build", *config, f"//{TARGETS[name]}"], cwd=ROOT) != 0:
            sys.exit(f"//{TARGETS[name]} did not build")
        path = ROOT / "bazel-bin" / TARGETS[name].replace(":", "/")
    if not (path.is_file() and os.access(path, os.X_OK)):
        sys.exit(f"{path} is not a program")
    return path.resolve()


def checks(flags: argparse.Namespace) -> Iterator[tuple[str, Callable[[Programs], str]]]:
    """Each returns what it measured, or raises."""
    yield "tests", behaviour.tests
    for precision in ("fp32", "fp64", "bf16_mixed", "fp16_mixed"):
        yield f"smoke, {precision}", partial(behaviour.smoke, precision, flags.entries)
    for bits in (64, 32):
        yield f"agreement with the CPU, {bits} bits", partial(behaviour.agreement, bits)
    yield "resuming", behaviour.resuming
    yield "moving a checkpoint", behaviour.moving
    for option in ("tf32=false", "tf32=true", "precision=bf16_mixed", "precision=fp16_mixed"):
        yield f"accuracy, {option}", partial(behaviour.accuracy, option)
    yield "out of memory", behaviour.out_of_memory
    yield "two processes", behaviour.two_processes
    for row in step_times.ROWS:
        yield f"step time, {row}", partial(step_times.compare, row, flags.steps, flags.rounds)


def outcome(check: Callable[[Programs], str], programs: Programs) -> tuple[str, str]:
    try:
        return "passed", check(programs)
    except CheckSkipped as reason:
        return "skipped", str(reason)
    except CheckFailed as cause:
        return "**failed**", str(cause)


def main() -> int:
    flags = parse_flags()
    chosen = [
        (name, check)
        for name, check in checks(flags)
        if not flags.only or any(word in name for word in flags.only)
    ]
    if not chosen:
        sys.exit("--only matches no check")
    paths = {name: find_program(flags, name) for name in TARGETS}
    with tempfile.TemporaryDirectory() as scratch:
        programs = Programs(flags.device == "gpu", Path(scratch), paths)
        try:
            programs.fit("trainer.max_steps=1")
        except CheckFailed as cause:
            sys.exit(f"It cannot train on the {flags.device.upper()}: {cause}")
        version = programs.run([paths["train"], "--version"])
        with flags.output.open("w") as table:

            def write(line: str) -> None:
                for out in (sys.stdout, table):
                    print(line, file=out, flush=True)

            write(f"Checks on the {flags.device.upper()}\n\n```\n{version}```\n")
            write("| Check | Result | Detail |\n| --- | --- | --- |")
            failed = False
            for name, check in chosen:
                result, detail = outcome(check, programs)
                failed |= "failed" in result
                write(f"| {name} | {result} | {' '.join(detail.replace('|', '/').split())} |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
