#!/usr/bin/env python3
"""Compares loading a numeric CSV file with pandas.read_csv, and streaming few shards with many.

Needs Python with pandas. Each measurement is a fresh process, the contenders take
turns at going first, and files come from the page cache. Sconce's time includes the
split and the fitting of its scaling. Exits 1 if a bar is missed.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

Figures = dict[str, float]

ROOT = Path(__file__).resolve().parents[3]
PACKAGE = "tools/benchmarks/tables"


def measure_pandas(path: Path) -> Figures:
    """Reads with the default, C parser, into the same 32 bits as Sconce."""
    import pandas

    start, cpu_start = time.perf_counter(), time.process_time()
    frame = pandas.read_csv(path, dtype="float32")
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "cells": frame.size,
    }


def write_tables(large: Path, small: Path, megabytes: int, columns: int, style: str) -> None:
    """Writes about so many megabytes, and a tenth of the rows."""
    import numpy

    text = io.StringIO()
    values = numpy.random.default_rng(1).normal(0, 100, (200_000 // columns + 1, columns))
    numpy.savetxt(text, values, fmt=style, delimiter=",")
    block = text.getvalue().encode()
    header = ",".join(["y", *(f"x{i}" for i in range(1, columns))]).encode() + b"\n"
    blocks = max(round(megabytes * 1e5 / len(block)), 1)
    for path, count in ((small, blocks), (large, 10 * blocks)):
        with path.open("wb") as file:
            file.write(header)
            for _ in range(count):
                file.write(block)
    os.sync()


def run(*command: str | Path) -> Figures:
    """Runs one measurement, whose log shows only if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    figures: Figures = json.loads(result.stdout)
    return figures


def report(label: str, pairs: list[tuple[float, float]], unit: str, bar: float) -> bool:
    """Prints a row of the table, and returns whether it meets its bar."""
    ratios = sorted(first / second for first, second in pairs)
    medians = [f"{statistics.median(side):.3f} {unit}" for side in zip(*pairs, strict=True)]
    ratio = statistics.median(ratios)
    spread = f"{ratio:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    verdict = f"{bar}, {'met' if ratio <= bar else 'MISSED'}"
    print("|", " | ".join([label, *medians, spread, verdict]), "|")
    return ratio <= bar


def compare(program: Path, large: Path, small: Path, count: int) -> bool:
    """Prints the table, and returns whether every bar is met."""
    commands: dict[str, list[str | Path]] = {
        "ours": [program, large],
        "tenth": [program, small],
        "pandas": [sys.executable, __file__, "--pandas", large],
    }
    rounds = [
        {name: run(*commands[name]) for name in sorted(commands, reverse=i % 2 == 1)}
        for i in range(count)
    ]
    cells = rounds[0]["pandas"]["cells"]
    if rounds[0]["ours"]["cells"] != cells:
        sys.exit("The two read different numbers of cells.")

    def times(other: str) -> list[tuple[float, float]]:
        return [(one["ours"]["seconds"], one[other]["seconds"]) for one in rounds]

    memory = [(one["ours"]["peak_bytes"] / 1e9, 4 * cells / 1e9) for one in rounds]
    print("| Measure | Sconce | Compared with | Median ratio (range) | Bar |")
    print("| --- | --- | --- | --- | --- |")
    met = [
        report("Loading, to pandas", times("pandas"), "s", 1),
        report("The process's peak memory, to the tensor's", memory, "GB", 2),
        report("Loading, to a tenth of the rows", times("tenth"), "s", 12),
    ]
    print(f"\n{large.stat().st_size / 1e9:.2f} GB of text, with {cells:,.0f} cells.")
    cpu = [statistics.median(one[name]["cpu_seconds"] for one in rounds) for name in commands]
    print(f"CPU time: {cpu[0]:.2f} s for Sconce, and {cpu[2]:.2f} s for pandas.")
    print(f"Memory before loading: {rounds[0]['ours']['bytes_before'] / 1e9:.3f} GB.")
    print(f"{count} rounds on {len(os.sched_getaffinity(0))} cores.")
    return all(met)


def compare_streaming(program: Path, shard: Path, count: int) -> bool:
    """Streams so many links to `shard` and ten times as many, and returns whether memory holds."""
    results = []
    for shards in (10 * count, count):
        folder = shard.with_name(f"{shards}_shards")
        folder.mkdir()
        for index in range(shards):
            (folder / f"{index}.csv").hardlink_to(shard)
        results.append(run(program, folder, "stream"))
    many, few = results
    peaks = [(many["peak_bytes"] / 1e9, few["peak_bytes"] / 1e9)]
    print("\n| Measure | Ten times the shards | Compared with | Ratio | Bar |")
    print("| --- | --- | --- | --- | --- |")
    met = report(f"Peak memory, to that for {count} shards", peaks, "GB", 1.05)
    print(f"\n{10 * count} shards of {shard.stat().st_size / 1e6:.0f} MB", end=" ")
    print(f"load in {many['seconds']:.1f} s, and an epoch takes {many['epoch_seconds']:.1f} s.")
    return met


def main() -> int:
    """Parses the flags and runs the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--format", default="%.4f", help="how numbers are written")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shards", type=int, default=4, help="to stream; 0 leaves that out")
    parser.add_argument("--folder", type=Path, help="where to write the tables")
    parser.add_argument("--program", type=Path, help="a built :measure")
    parser.add_argument("--pandas", type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.rounds < 1 or flags.columns < 2:
        parser.error("it needs at least 1 round and 2 columns")
    if flags.pandas:
        print(json.dumps(measure_pandas(flags.pandas)))
        return 0
    if flags.program is None:
        subprocess.check_call(["./bazelw", "build", f"//{PACKAGE}:measure"], cwd=ROOT)
        flags.program = ROOT / "bazel-bin" / PACKAGE / "measure"
    with tempfile.TemporaryDirectory(dir=flags.folder) as folder:
        large, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        write_tables(large, small, flags.megabytes, flags.columns, flags.format)
        met = compare(flags.program.resolve(), large, small, flags.rounds)
        if flags.shards > 0:
            met &= compare_streaming(flags.program.resolve(), small, flags.shards)
        return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
