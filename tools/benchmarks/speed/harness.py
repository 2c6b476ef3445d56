"""What the benchmarks share: flags, the order of turns, and the way results are shown."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from serving import Message

ROOT = Path(__file__).resolve().parents[3]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def common_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--train", type=Path, help="a built //tools:train; unset, it is built")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--json", type=Path, help="a file for the raw results")
    return parser


def add_fashion_flag(parser: argparse.ArgumentParser) -> None:
    default = Path("/usr/share/datasets/fashion-mnist")
    parser.add_argument("--fashion", type=Path, default=default, help="Fashion-MNIST's folder")


def require_fashion(parser: argparse.ArgumentParser, folder: Path) -> None:
    if not any(folder.glob("train-images*")):
        parser.error(f"Fashion-MNIST is not in {folder}; set --fashion")


def program(given: Path | None, target: str) -> Path:
    """The program that a flag names, or else the target, freshly built."""
    if given is None:
        subprocess.check_call(["./bazelw", "build", f"//{target}"], cwd=ROOT)
        given = ROOT / "bazel-bin" / target.replace(":", "/")
    if not (given.is_file() and os.access(given, os.X_OK)):
        sys.exit(f"{given} is not a program")
    return given.resolve()


def cpu_fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def processor() -> str:
    family = f"family {cpu_fact('cpu family')}, model {cpu_fact('model')}"
    return f"{cpu_fact('model name')} ({family}), {core_count()} cores"


def in_turn(names: Iterable[str], round_index: int) -> list[str]:
    """The contenders of a round. Each round is started by the next one."""
    order = list(names)
    first = round_index % len(order)
    return order[first:] + order[:first]


def step_seconds(turn: Message) -> float:
    return float(turn["seconds"] / turn["steps"])


def require_same_parameters(counts: dict[str, int]) -> None:
    if len(set(counts.values())) != 1:
        sys.exit(f"The models differ in their parameters: {counts}")


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    return [first / second for first, second in zip(above, below, strict=True)]


def spread(values: Sequence[float], style: str = ".2f") -> str:
    """The median, with the range."""
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


class Verdicts:
    """Words each target's cell, and remembers whether one was missed."""

    def __init__(self) -> None:
        self.exit_status = 0

    def __call__(self, target: str, met: bool) -> str:
        self.exit_status |= not met
        return f"{target}, {'met' if met else '**missed**'}"


def print_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    for cells in [header, ["---"] * len(header), *lines]:
        print("|", " | ".join(cells), "|")
    print()


def save(path: Path | None, results: Message) -> None:
    if path is not None:
        path.write_text(json.dumps(results, indent=1) + "\n")
