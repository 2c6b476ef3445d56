"""Measures compare.py's full-size steps and whole jobs, and prints their tables."""

import csv
import os
import shutil
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import harness
from full_rows import FULL_ROWS, JOBS, FullRow, data_path, full_config
from harness import Verdicts, duration, print_table, ratios, spread, step_seconds
from processes import Training, Worker, status_bytes
from serving import Message

Turns = dict[str, list[Message]]
# The second step is the first beside the optimizer's state, so memory still grows in it.
WARM_UP_STEPS = 2


def take_turns(contenders: dict[str, Callable[[], Message]], rounds: int) -> Turns:
    turns: Turns = {name: [] for name in contenders}
    for index in range(rounds):
        for name in harness.in_turn(contenders, index):
            turns[name].append(contenders[name]())
    return turns


def warm_steps(train: Path, row: FullRow, data: Path, ranks: int = 1) -> Message:
    """A turn of Sconce, without the steps that warm it up, which are at least the peer's."""
    config, limit = full_config(row, data), f"trainer.max_steps={row.steps + WARM_UP_STEPS + 1}"
    sharded = [f"trainer.devices={ranks}", "trainer.strategy=fsdp", "trainer.threads=1"]
    with Training(train, data.parent, config, limit, *(sharded if ranks > 1 else [])) as run:
        turn = run.finish()
        lines = [line for line in run.speeds() if line["step"] >= WARM_UP_STEPS]
    seconds = sum(
        (line["step"] - before["step"]) * ranks * row.batch / line["speed/samples_per_second"]
        for before, line in pairwise(lines)
    )
    return turn | {"steps": lines[-1]["step"] - lines[0]["step"], "seconds": seconds}


def measure_steps(name: str, train: Path, scratch: Path, rounds: int) -> Turns:
    row = FULL_ROWS[name]
    with Worker.of_script("full_peer.py", name, str(scratch)) as peer:
        theirs = peer.receive()["parameters"]
        peer.ask({"seconds": 0, "steps": WARM_UP_STEPS})
        contenders: dict[str, Callable[[], Message]] = {
            "sconce": partial(warm_steps, train, row, data_path(name, scratch)),
            "eager": partial(peer.ask, {"seconds": 0, "steps": row.steps}),
        }
        turns = take_turns(contenders, rounds)
    harness.require_same_parameters({"sconce": turns["sconce"][0]["parameters"], "eager": theirs})
    return turns


def thinned(folder: Path, suffix: str, count: int, scratch: Path) -> Path:
    """A copy with `count` training rows, evenly spaced, so that every contender sees the same."""
    copy = Path(shutil.copytree(folder, scratch / folder.name, copy_function=shutil.copyfile))
    copy.chmod(0o700)
    path = copy / f"train.{suffix}"
    with path.open("r+", newline="", encoding="utf-8") as file:
        if suffix == "csv":
            header, *rows = csv.reader(file)
            file.seek(0)
            csv.writer(file).writerows(
                [header, *(rows[i * len(rows) // count] for i in range(count))]
            )
        else:
            lines = file.readlines()
            file.seek(0)
            file.writelines(lines[i * len(lines) // count] for i in range(count))
        file.truncate()
    return copy


def measure_job(
    name: str, train: Path, folder: Path, scratch: Path, rounds: int, share: float
) -> Turns:
    """With a `share` below 1, a run takes that share of the steps in one epoch, unscored."""
    job = JOBS[name]
    steps, scores = round(share * job.steps), share == 1
    if not scores:
        folder = thinned(folder, job.suffix, steps * job.batch, scratch)

    def ours() -> Message:
        overrides = [
            *job.columns,
            f"data.path={folder / f'train.{job.suffix}'}",
            f"data.test_path={folder / f'test.{job.suffix}'}",
            f"trainer.max_steps={steps}",
            f"schedule.warmup_steps={job.warmup * steps // job.steps}",
            *([] if scores else ["trainer.limit_test_batches={count: 0}"]),
        ]
        config = (harness.ROOT / "examples" / job.example).read_text("utf-8")
        with Training(train, scratch, config, "trainer.accelerator=cpu", *overrides) as run:
            turn = run.finish()
        return turn | {"score": turn["metrics"].get(f"test/{job.metric}")}

    def theirs(order: str) -> Message:
        arguments = [name, os.fspath(folder), str(steps), order, str(int(scores))]
        with Worker.of_script("trainer_peer.py", *arguments) as peer:
            return peer.receive() | {"peak_bytes": status_bytes(peer.process.pid, "VmHWM")}

    contenders: dict[str, Callable[[], Message]] = {
        "sconce": ours,
        "trainer": partial(theirs, "random"),
        "grouped": partial(theirs, "group_by_length"),
    }
    return take_turns(contenders, rounds)


def print_steps(results: dict[str, Turns], verdict: Verdicts) -> None:
    lines = []
    for name, turns in results.items():
        row = FULL_ROWS[name]
        ours, theirs = (list(map(step_seconds, turns[side])) for side in ("sconce", "eager"))
        gains = ratios(theirs, ours)
        target = verdict(f"{row.target:g}", median(gains) >= row.target)
        times = [duration(median(side)) for side in (ours, theirs)]
        lines.append([row.title, *times, spread(gains), target])
    print_table(["A step", "Sconce", "Eager PyTorch", "Times as fast", "Target"], lines)


def print_jobs(results: dict[str, Turns], verdict: Verdicts) -> None:
    lines = []
    for name, turns in results.items():
        job = JOBS[name]
        for side, title in [("sconce", job.title), ("trainer", "Trainer"), ("grouped", "grouped")]:
            cells = [title]
            for key, scale, unit in [("seconds", 1, "s"), ("peak_bytes", 1e9, "GB")]:
                ours, these = ([turn[key] for turn in turns[one]] for one in ("sconce", side))
                gains = ratios(these, ours)
                least = job.speed_target if key == "seconds" else 1 / job.memory_target
                cells += [
                    f"{median(these) / scale:.3g} {unit}",
                    spread(gains) if side != "sconce" else "",
                    verdict(f"{least:g}", median(gains) >= least) if side == "trainer" else "",
                ]
            scores = [turn["score"] for turn in turns[side] if turn["score"] is not None]
            lines.append([*cells, f"{job.metric} {spread(scores, '.4f')}" if scores else ""])
    over = ["Over Sconce's", "Target"]
    print_table(["A job", "Training", *over, "Peak memory", *over, "Test"], lines)
