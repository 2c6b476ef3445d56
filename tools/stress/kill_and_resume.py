"""Kills real runs with SIGKILL at random moments, and compares each with an unbroken one.

A run is started again until it finishes, and then a new one begins, until the kills are used up.
"""

import argparse
import json
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

# Dropout, a schedule and surgery, with saves so close that most kills land in one.
OVERRIDES = [
    "model.hidden=[64,64]",
    "model.dropout=0.2",
    "schedule={ warmup_steps: 50 cosine {} }",
    'surgery=[{ step: 700 path: "layers.1" replace { linear {} } }]',
    "checkpoint.every_n_steps=20",
    "trainer={ max_epochs: 60 log_every_n_steps: 7 }",
]


# Three ranks with uneven shards, which save at every step.
SHARDED = [
    "model={ vit { layers: 2 width: 26 heads: 2 patch_size: 4 dropout: 0.2 } }",
    "checkpoint.every_n_steps=1",
    "trainer={ devices: 3 strategy: 'fsdp' max_steps: 60 log_every_n_steps: 7 }",
    "trainer.callbacks=[{ ema {} }]",
]


def results_of(run_dir: Path) -> tuple[bytes, bytes, Any]:
    summary = json.loads((run_dir / "summary.json").read_text())
    del summary["train_seconds"]
    weights = (run_dir / "model.safetensors").read_bytes()
    return weights, (run_dir / "metrics.jsonl").read_bytes(), summary


def was_killed(command: list[str], seconds: float | None) -> bool:
    """Runs `command` for at most `seconds`. Any failure or warning ends the script."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            _, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            _, errors = process.communicate()
    if errors or process.returncode not in (0, -signal.SIGKILL):
        raise SystemExit(f"exit status {process.returncode}: {errors.decode()}")
    return process.returncode != 0


def seconds_for(command: list[str]) -> float:
    start = time.monotonic()
    was_killed(command, None)
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the built //tools:train")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sharded", action="store_true", help="trains with trainer.strategy=fsdp")
    arguments = parser.parse_args()
    overrides = SHARDED if arguments.sharded else OVERRIDES
    draws = random.Random(arguments.seed)

    with tempfile.TemporaryDirectory() as work:

        def command(run_dir: Path) -> list[str]:
            return [str(arguments.train.resolve()), f"--run_dir={run_dir}", *overrides]

        unbroken = Path(work, "unbroken")
        whole = seconds_for(command(unbroken))
        # Before this the program is still being loaded, and a kill proves nothing.
        loading = min(seconds_for(command(unbroken)) for _ in range(3))

        kills = in_a_save = runs = 0
        while kills < arguments.kills:
            runs += 1
            run_dir = Path(work, f"run_{runs}")
            while was_killed(
                command(run_dir),
                loading + draws.uniform(-0.05, 0.15) * whole if kills < arguments.kills else None,
            ):
                kills += 1
                folders = (run_dir / "checkpoints").glob("*")
                in_a_save += any(not path.name.removeprefix("step_").isdigit() for path in folders)
            if results_of(run_dir) != results_of(unbroken):
                raise SystemExit(f"run {runs} differs from the unbroken one")
    print(f"{kills} kills, {in_a_save} of them in a save; all {runs} runs ended bit-identical")


if __name__ == "__main__":
    main()
