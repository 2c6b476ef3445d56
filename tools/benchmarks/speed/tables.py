#!/usr/bin/env python3
"""Prints compare.py's tables from its raw results. A later file's rows replace an earlier one's."""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

from full_size import print_jobs, print_steps
from harness import Verdicts, duration, print_table, ratios, spread, step_seconds
from rows import ROWS, Row
from serving import Message

FIRST_STEP_TARGET = 10


def step_times(contender: Message) -> list[float]:
    return [step_seconds(turn) for turn in contender["turns"]]


def peer_times(contenders: Message, peer: str) -> list[float]:
    """`tuned` is the eager loop or the compiled one, whichever has the lower median."""
    names = ["eager", "compiled"] if peer == "tuned" else [peer]
    found = [step_times(contenders[name]) for name in names if name in contenders]
    return min(found, key=median, default=[])


def peaks(rows: Message, bf16: bool) -> dict[str, float]:
    """Each library's best speed in that precision, over the whole run."""
    found = [result["peak_flops"] for name, result in rows.items() if ROWS[name].bf16 == bf16]
    return {library: max(one[library] for one in found) for library in found[0]} if found else {}


def speed_line(row: Row, rows: Message, verdict: Verdicts) -> list[str]:
    contenders = rows[row.name]["contenders"]
    ours = step_times(contenders["sconce"])
    cells = [row.title]
    for peer in ("lightning", "tuned", "libtorch"):
        if not (theirs := peer_times(contenders, peer)):
            cells += ["", ""]
            continue
        gains, target = ratios(theirs, ours), row.targets.get(peer)
        cells += [spread(gains), verdict(f"{target:g}", median(gains) >= target) if target else ""]
    speed = rows[row.name]["step_flops"] / median(ours)
    return [*cells, f"{speed / max(peaks(rows, row.bf16).values()):.0%}"]


def time_line(row: Row, result: Message) -> list[str]:
    def cell(name: str) -> str:
        found = result["contenders"].get(name)
        return f"{duration(median(step_times(found)))} ({found['threads']})" if found else ""

    ours = result["contenders"]["sconce"]
    cold = median(ours["cold_step_seconds"])
    warm = median((turn["seconds"] - cold) / (turn["steps"] - 1) for turn in ours["turns"])
    sizes = [f"{ours['parameters']:,}", f"{result['step_flops'] / 1e9:.3g}"]
    peers = map(cell, ["lightning", "eager", "compiled", "libtorch"])
    return [row.title, *sizes, cell("sconce"), duration(warm), *peers]


def start_line(row: Row, contenders: Message, verdict: Verdicts) -> list[str]:
    pair = [contenders["sconce"], contenders["lightning"]]
    ours, theirs = (median(one["first_step_seconds"]) for one in pair)
    our_peak, their_peak = (one["peak_bytes"] for one in pair)
    return [
        row.title,
        duration(ours),
        duration(theirs),
        f"{theirs / ours:.1f}",
        verdict(f"{FIRST_STEP_TARGET}", theirs / ours >= FIRST_STEP_TARGET),
        f"{our_peak / 1e6:,.0f} MB",
        f"{their_peak / 1e6:,.0f} MB",
        verdict("less", our_peak < their_peak),
    ]


def print_setting(results: Message) -> None:
    rows = results["rows"]
    lightning = [one["contenders"].get("lightning") for one in rows.values()]
    versions = {f"PyTorch {results['torch']}"}
    versions |= {f"Lightning {one['version']}" for one in lightning if one}
    print(f"{results['processor']}; {', '.join(sorted(versions))}; {results['rounds']} rounds.")
    for bf16 in (False, True):
        speeds = [f"{flops / 1e9:.0f} in {name}" for name, flops in peaks(rows, bf16).items()]
        if speeds:
            print(f"Peak GFLOP/s with {'bf16' if bf16 else '32 bits'}: {', '.join(speeds)}.")
    if not results["has_bf16"]:
        fate = "are emulated" if any(ROWS[name].bf16 for name in rows) else "were not run"
        print(f"This processor has no bf16 instructions, so the bf16 rows {fate}.")
    print()


def print_tables(results: Message) -> int:
    """Returns 1 if a target is missed, and else 0."""
    rows, verdict = results["rows"], Verdicts()
    print_setting(results)
    if results["full"]:
        print_steps(results["full"], verdict)
    if results["jobs"]:
        print(f"The jobs took {results['share']:.0%} of their steps.\n")
        print_jobs(results["jobs"], verdict)
    if not rows:
        return verdict.exit_status
    peers = ["Lightning", "tuned PyTorch", "stock LibTorch"]
    over = [cell for peer in peers for cell in (f"Over {peer}", "Target")]
    print_table(
        ["Sconce's speed", *over, "Share of peak"],
        [speed_line(ROWS[name], rows, verdict) for name in rows],
    )
    timed = ["Sconce", "without its first step", "Lightning", "Eager", "Compiled", "LibTorch"]
    print_table(
        ["A step (threads)", "Parameters", "GFLOP", *timed],
        [time_line(ROWS[name], result) for name, result in rows.items()],
    )
    starts = [
        start_line(ROWS[name], result["contenders"], verdict)
        for name, result in rows.items()
        if "lightning" in result["contenders"]
    ]
    if starts:
        first_step = ["First step: Sconce", "Lightning", "Ratio", "Target"]
        print_table(["Work", *first_step, "Peak memory: Sconce", "Lightning", "Target"], starts)
    return verdict.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="written by compare.py --json")
    results, *later = (json.loads(path.read_text()) for path in parser.parse_args().files)
    for other in later:
        if any(other[key] != results[key] for key in ("processor", "torch", "rounds", "share")):
            parser.error("the files differ in their processor, PyTorch, rounds or share")
        for kind in ("rows", "full", "jobs"):
            results[kind] |= other[kind]
    return print_tables(results)


if __name__ == "__main__":
    sys.exit(main())
