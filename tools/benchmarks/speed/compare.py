#!/usr/bin/env python3
"""Trains with //tools:train beside Lightning, a tuned PyTorch loop and a stock LibTorch loop.

Full-size models stand beside eager PyTorch alone, and whole jobs beside Transformers' Trainer.
Needs Python with torch, torchvision, lightning, transformers, accelerate and peft. docs/speed.md
gives the method. Exits 1 if a target is missed.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import full_size
import harness
from full_rows import FULL_ROWS, JOBS
from processes import Training, Worker, status_bytes
from rows import ROWS, TUNED_ROWS, UNTUNED_ROWS, Row, Sources, in_bf16, sconce_config
from serving import Message
from tables import print_tables

PEERS = ("lightning", "eager", "compiled", "libtorch")

# Takes a turn.
Contender = Callable[[], Message]


class Comparison:
    """Measures one row at a time, with the workers that serve all rows."""

    def __init__(self, flags: argparse.Namespace, sources: Sources, stack: ExitStack) -> None:
        self.flags = flags
        self.sources = sources
        self.turn = {"seconds": flags.seconds, "steps": 2}
        self.warm_up = {"seconds": flags.seconds / 4, "steps": 2}
        arguments = sources.as_arguments()
        self.yardsticks = stack.enter_context(Worker.of_script("yardsticks.py", *arguments))
        self.tuned = stack.enter_context(Worker.of_script("tuned_peer.py", *arguments))
        if "lightning" in flags.peers:
            # So that its first timed start finds its files in the page cache.
            subprocess.check_call([sys.executable, "-c", "import lightning"])
        self.torch_version: str = self.yardsticks.receive()["version"]
        self.tuned.receive()

    def measure(self, row: Row) -> Message:
        result = self.yardsticks.ask({"row": row.name})
        result["config"] = sconce_config(row, self.sources)
        facts = result["contenders"] = {"sconce": self.start_sconce(result["config"])}
        contenders: dict[str, Contender] = {
            "sconce": partial(self.run_sconce, row, result["config"])
        }
        with ExitStack() as stack:
            workers = {}
            for name, start in self.stock_peers(row, result["tensors"]).items():
                worker = workers[name] = stack.enter_context(start())
                facts[name] = worker.receive()
                facts[name]["first_step_seconds"] = [time.perf_counter() - worker.started]
                worker.ask(self.warm_up)
                contenders[name] = partial(worker.ask, self.turn)
            if modes := [name for name in ("eager", "compiled") if name in self.flags.peers]:
                loaded = self.tuned.ask({"row": row.name})
                for name in modes:
                    variant = self.best_variant(row, compiled=name == "compiled")
                    facts[name] = loaded | variant
                    contenders[name] = partial(self.tuned.ask, self.turn | variant)
            harness.require_same_parameters({name: facts[name]["parameters"] for name in facts})
            for index in range(self.flags.rounds):
                for name in harness.in_turn(contenders, index):
                    turn = contenders[name]()
                    if turn["loss"] is None or not math.isfinite(turn["loss"]):
                        sys.exit(f"{row.name}: the loss of {name} is not finite")
                    facts[name].setdefault("turns", []).append(turn)
            for name, worker in workers.items():
                facts[name]["peak_bytes"] = status_bytes(worker.process.pid, "VmHWM")
        facts["sconce"]["peak_bytes"] = max(turn["peak_bytes"] for turn in facts["sconce"]["turns"])
        return result

    def start_sconce(self, config: str) -> Message:
        """Times a few runs of one step."""
        waits, runs = [], []
        for _ in range(min(self.flags.rounds, 3)):
            with self.train(config, "trainer.max_steps=1") as run:
                waits.append(run.wait_for_step(1))
                runs.append(run.finish())
        return {
            "parameters": runs[0]["parameters"],
            "threads": runs[0]["threads"],
            "first_step_seconds": waits,
            "cold_step_seconds": [run["seconds"] for run in runs],
        }

    def run_sconce(self, row: Row, config: str) -> Message:
        limit = f"trainer.max_time={row.stretch * self.flags.seconds:f}s"
        with self.train(config, limit, "trainer.min_steps=2") as run:
            return run.finish()

    def train(self, config: str, *overrides: str) -> Training:
        return Training(self.flags.train, self.sources.scratch, config, *overrides)

    def stock_peers(self, row: Row, tensors: str) -> dict[str, Callable[[], Worker]]:
        """The peers that get a fresh process for each row."""
        starts: dict[str, Callable[[], Worker]] = {}
        if "lightning" in self.flags.peers:
            arguments = [row.name, *self.sources.as_arguments()]
            starts["lightning"] = partial(Worker.of_script, "lightning_peer.py", *arguments)
        if "libtorch" in self.flags.peers and row.has_libtorch_loop:
            numbers = [row.batch, row.lr, row.beta2, row.weight_decay, row.clip, int(row.bf16)]
            command = [self.flags.libtorch, row.model, tensors, *map(str, numbers)]
            starts["libtorch"] = partial(Worker, command)
        return starts

    def best_variant(self, row: Row, compiled: bool) -> Message:
        """Warms the tuned loop up, and tries it on one thread and on all."""
        counts = {harness.core_count()} | ({1} if row.is_small or not compiled else set())
        variants = [{"compiled": compiled, "threads": count} for count in sorted(counts)]
        for variant in variants:
            self.tuned.ask({"seconds": 0, "steps": 1} | variant)
        best = [math.inf] * len(variants)
        for _ in range(4):
            for i, variant in enumerate(variants):
                trial = self.tuned.ask(self.warm_up | {"steps": 1} | variant)
                best[i] = min(best[i], harness.step_seconds(trial))
            if len(best) == 1 or max(best) > 1.5 * min(best):
                break
        return variants[best.index(min(best))]


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose among {','.join(known)}")
        return text.split(",")

    return names


def parse_flags(has_bf16: bool) -> argparse.Namespace:
    rows = [*TUNED_ROWS, *UNTUNED_ROWS, *(map(in_bf16, TUNED_ROWS) if has_bf16 else [])]
    parser = harness.common_parser(__doc__)
    add = parser.add_argument
    known = [*FULL_ROWS, *JOBS, *ROWS]
    usual = [*FULL_ROWS, *JOBS, *(row.name for row in rows)]
    add("--rows", type=names_among(known), default=usual, help=", ".join(known))
    add("--data", type=Path, default=Path(), help="the folder with banking77/ and gsm8k/")
    add("--share", type=float, default=1, help="of a job's steps; below 1, nothing is scored")
    add("--peers", type=names_among(PEERS), default=PEERS, help=", ".join(PEERS))
    add("--seconds", type=float, default=0.8, help="the length of a peer's turn")
    add("--libtorch", type=Path, help="a built :libtorch_peer; unset, it is built")
    add("--text", type=Path, default=Path("examples/tinyshakespeare.txt"), help="Tiny Shakespeare")
    harness.add_fashion_flag(parser)
    add("--cache", type=Path, default=harness.ROOT / ".cache/inductor", help="torch.compile's")
    flags = parser.parse_args()
    chosen = [ROWS[name] for name in flags.rows if name in ROWS]
    if not 0.05 <= flags.share <= 1:
        parser.error("--share must be from 0.05 to 1")
    for name in JOBS.keys() & flags.rows:
        if not (path := flags.data / name / f"train.{JOBS[name].suffix}").is_file():
            parser.error(f"there is no {path}; set --data")
    if not 0 < flags.seconds < math.inf:
        parser.error("--seconds must be above 0")
    if any(row.data == "text" for row in chosen) and not flags.text.is_file():
        parser.error(f"Tiny Shakespeare is not at {flags.text}; set --text")
    if any(row.data == "fashion" for row in chosen):
        harness.require_fashion(parser, flags.fashion)
    flags.train = harness.program(flags.train, "tools:train")
    if "libtorch" in flags.peers and any(row.has_libtorch_loop for row in chosen):
        flags.libtorch = harness.program(flags.libtorch, "tools/benchmarks/speed:libtorch_peer")
    return flags


def main() -> int:
    has_bf16 = bool({"avx512_bf16", "amx_bf16"} & set(harness.cpu_fact("flags").split()))
    flags = parse_flags(has_bf16)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(flags.cache.resolve())
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sources = Sources(flags.fashion.resolve(), flags.text.resolve(), scratch)
        comparison = Comparison(flags, sources, stack)
        results: Message = {
            "processor": harness.processor(),
            "has_bf16": has_bf16,
            "torch": comparison.torch_version,
            "rounds": flags.rounds,
            "share": flags.share,
            "rows": {},
            "full": {},
            "jobs": {},
        }
        for name in flags.rows:
            start = time.perf_counter()
            if name in FULL_ROWS:
                results["full"][name] = full_size.measure_steps(
                    name, flags.train, scratch, flags.rounds
                )
            elif name in JOBS:
                results["jobs"][name] = full_size.measure_job(
                    name,
                    flags.train,
                    flags.data.resolve() / name,
                    scratch,
                    flags.rounds,
                    flags.share,
                )
            else:
                results["rows"][name] = comparison.measure(ROWS[name])
            harness.save(flags.json, results)
            print(f"Measured {name} in {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    return print_tables(results)


if __name__ == "__main__":
    sys.exit(main())
