"""Step times beside eager and compiled PyTorch, which take turns with Sconce."""

import importlib.util
import os
import statistics
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from programs import ROOT, CheckFailed, CheckSkipped, Programs, Run

# The rows of the speed benchmark, and GPT-2 small, with the steps of one of Sconce's turns.
SMALL = {"digits": 8000, "fashion_mlp": 6000, "fashion_cnn": 3000, "gpt": 1000}
LARGE = {"resnet18_bf16": 500, "llama_bf16": 500, "gpt2_bf16": 50}
PEERS = ("eager", "compiled")
ROUNDS = 3
# Sconce logs every 50th step, as it does by default, unless a turn is too short for that.
LINES = 5


def logged_times(run: Run) -> dict[int, float]:
    """When each step was logged, which is after the GPU finished it, from TensorBoard's file."""
    content = next((run.folder / "tensorboard").iterdir()).read_bytes()
    times: dict[int, float] = {}
    start = 0
    while start < len(content):
        length, _, _, time, tag = struct.unpack_from("<QIBdB", content, start)
        if tag == 0x10:
            step = 0
            for place, byte in enumerate(content[start + 22 : start + 32]):
                step |= (byte & 0x7F) << 7 * place
                if byte < 0x80:
                    break
            times.setdefault(step, time)
        start += 16 + length
    return times


def sconce_turn(config: Path, steps: int, programs: Programs) -> float:
    """The seconds of a step, after the first fifth of them."""
    every = f"trainer.log_every_n_steps={min(50, steps // LINES)}"
    times = logged_times(programs.fit(f"--config={config}", f"trainer.max_steps={steps}", every))
    first = min(step for step in times if step >= steps // LINES)
    return (times[steps] - times[first]) / (steps - first)


def ask(peer: "subprocess.Popen[str]", request: str | None) -> str:
    assert peer.stdin is not None and peer.stdout is not None
    if request is not None:
        print(request, file=peer.stdin, flush=True)
    answer = str(peer.stdout.readline())
    if not answer:
        raise CheckFailed("PyTorch's side ended with an error")
    return answer


def compare(row: str, programs: Programs) -> str:
    if row.startswith("resnet") and not importlib.util.find_spec("torchvision"):
        raise CheckSkipped("this Python lacks torchvision")
    seconds: dict[str, list[float]] = {name: [] for name in ("Sconce", *PEERS)}
    folders = {mode: programs.new_folder() for mode in PEERS}
    with ExitStack() as stack:
        peers = {
            mode: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, str(ROOT / "tools/gpu/peer.py"), row, mode, str(folder)],
                    env=os.environ | {"PYTHONPATH": str(ROOT / "tools/benchmarks/speed")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for mode, folder in folders.items()
        }
        for peer in peers.values():
            ask(peer, None)
        config = folders["eager"] / "config.txtpb"
        for _ in range(ROUNDS):
            seconds["Sconce"].append(sconce_turn(config, (SMALL | LARGE)[row], programs))
            for mode, peer in peers.items():
                seconds[mode].append(float(ask(peer, "go")))
    parts = [f"{name} {spread([1e3 * s for s in all])} ms" for name, all in seconds.items()]
    for mode in PEERS:
        ratios = [a / b for a, b in zip(seconds[mode], seconds["Sconce"], strict=True)]
        parts.append(f"{spread(ratios)} times as fast as {mode}")
    return "; ".join(parts)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"
