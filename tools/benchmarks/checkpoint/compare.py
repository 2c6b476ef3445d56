#!/usr/bin/env python3
"""Compares Sconce's checkpoints with torch.save and torch.load on 1 GB of state.

Needs Python with torch and safetensors, 10 GB of memory and 6 GB of disk. Each
measurement is a fresh process, the contenders take turns at going first, and
loads read from the page cache. Exits 1 if a bar is missed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

Figures = dict[str, float]

ROOT = Path(__file__).resolve().parents[3]
PACKAGE = "tools/benchmarks/checkpoint"


def measure_torch(command: str, folder: Path) -> Figures:
    """PyTorch's side. Its state is a copy of the one that Sconce saved."""
    import torch
    from safetensors.torch import load_file

    path = folder / "torch" / "state.pt"
    if command == "load":
        start = time.perf_counter()
        state = torch.load(path, weights_only=True)
        return {"load": time.perf_counter() - start}

    source = max((folder.parent / "source").glob("step_*"))
    state = {
        file.stem: {name: tensor.clone() for name, tensor in load_file(file).items()}
        for file in source.glob("*.safetensors")
    }
    path.parent.mkdir()
    figures = {}
    for which in ("first", "later"):
        path.unlink(missing_ok=True)
        start = time.perf_counter()
        torch.save(state, path)
        figures[f"{which}_pause"] = time.perf_counter() - start
        os.sync()
    return figures


def run(*command: str | Path) -> Figures:
    """Runs one measurement, with no earlier write still in flight."""
    os.sync()
    figures: Figures = json.loads(subprocess.check_output(command))
    return figures


def run_round(program: Path, folder: Path, sconce_first: bool) -> list[Figures]:
    """Returns Sconce's figures and PyTorch's."""
    folder.mkdir()
    ours: Figures = {}
    theirs: Figures = {}
    for command in ("save", "load"):
        for is_ours in (sconce_first, not sconce_first):
            if is_ours:
                ours |= run(program, command, folder / "sconce")
            else:
                theirs |= run(sys.executable, __file__, "--torch", command, "--folder", folder)
    shutil.rmtree(folder)
    return [ours, theirs]


def report(label: str, pairs: list[tuple[float, float]], unit: str, bar: float) -> bool:
    """Prints a row of the table, and returns whether it meets its bar."""
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(ratios)
    print(
        f"| {label} | {ours:.3f} {unit} | {theirs:.3f} {unit} "
        f"| {ratio:.3f} ({min(ratios):.3f} to {max(ratios):.3f}) "
        f"| {bar}, {'met' if ratio <= bar else 'MISSED'} |",
        flush=True,
    )
    return ratio <= bar


def memory_and_size(figures: Figures) -> tuple[float, float]:
    """The whole process's peak and the checkpoint's size, in GB."""
    return figures["peak_bytes"] / 1e9, figures["bytes"] / 1e9


def compare(program: Path, folder: Path, count: int) -> bool:
    """Prints the table, and returns whether every bar is met."""
    run(program, "save", folder / "source")
    rounds = [run_round(program, folder / "round", i % 2 == 0) for i in range(count)]
    shutil.rmtree(folder / "source")

    print("| Measure | Sconce | Compared with | Median ratio (range) | Bar |")
    print("| --- | --- | --- | --- | --- |")
    met = [
        report(label, [(ours[key], theirs[key]) for ours, theirs in rounds], "s", bar)
        for label, key, bar in (
            ("First save's pause, to torch.save", "first_pause", 0.25),
            ("Later save's pause, to torch.save", "later_pause", 0.25),
            ("Verified load, to torch.load", "load", 1.0),
        )
    ]
    memory = [memory_and_size(ours) for ours, _ in rounds]
    met.append(report("Peak memory of a load, to its size", memory, "GB", 1.2))

    run(program, "save_large", folder / "large")
    large = run(program, "load_large", folder / "large")
    met.append(report("The same over 4 GiB", [memory_and_size(large)], "GB", 1.2))
    met.append(large["equal"] == 1)
    print(f"\nOver 4 GiB: {'round-trips' if met[-1] else 'DIFFERS'}.")
    background = statistics.median(ours["later_background"] for ours, _ in rounds)
    print(f"Sconce's background write, with its syncs: {background:.2f} s.")
    print(f"{count} rounds on {len(os.sched_getaffinity(0))} cores.")
    return all(met)


def main() -> int:
    """Parses the flags and runs the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", type=Path, help="a folder on the disk to measure")
    parser.add_argument("--program", type=Path, help="a built :measure")
    parser.add_argument("--torch", choices=["save", "load"], help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    if flags.torch:
        print(json.dumps(measure_torch(flags.torch, flags.folder)))
        return 0
    if flags.program is None:
        subprocess.check_call(["./bazelw", "build", f"//{PACKAGE}:measure"], cwd=ROOT)
        flags.program = ROOT / "bazel-bin" / PACKAGE / "measure"
    with tempfile.TemporaryDirectory(dir=flags.folder) as folder:
        return 0 if compare(flags.program.resolve(), Path(folder), flags.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
