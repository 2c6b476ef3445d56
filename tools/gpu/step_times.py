"""Step times beside PyTorch, on the rows of the speed benchmark."""

import importlib.util
import os
import statistics
import sys

from programs import ROOT, CheckSkipped, Programs

SPEED = ROOT / "tools/benchmarks/speed"
ROWS = ("digits", "gpt", "gpt_bf16", "resnet18", "resnet18_bf16", "llama", "llama_bf16")


def compare(row: str, steps: int, rounds: int, programs: Programs) -> str:
    if not all(importlib.util.find_spec(name) for name in ("torch", "torchvision")):
        raise CheckSkipped("this Python lacks torch or torchvision")
    text = programs.scratch / "text.txt"
    text.write_bytes(b"".join(page.read_bytes() for page in sorted(ROOT.glob("docs/*.md"))))
    config = programs.scratch / f"{row}.txtpb"
    warm_up = max(steps // 10, 1)
    device = "cuda" if programs.on_gpu else "cpu"
    peer = [sys.executable, str(ROOT / "tools/gpu/peer.py"), row, device, str(text), str(config)]
    path = os.pathsep.join(filter(None, [str(SPEED), os.environ.get("PYTHONPATH")]))

    def seconds_for(count: int) -> float:
        run = programs.fit(f"--config={config}", f"trainer.max_steps={count}")
        return float(run.summary()["train_seconds"])

    ours, theirs = [], []
    for _ in range(rounds):
        # The peer goes first, since it writes the config and the data.
        theirs.append(float(programs.run([*peer, str(warm_up), str(steps)], PYTHONPATH=path)))
        ours.append((seconds_for(warm_up + steps) - seconds_for(warm_up)) / steps)
    return (
        f"Sconce {in_milliseconds(ours)}, PyTorch {in_milliseconds(theirs)}; "
        f"PyTorch takes {statistics.median(theirs) / statistics.median(ours):.2f} times as long"
    )


def in_milliseconds(seconds: list[float]) -> str:
    middle = statistics.median(seconds)
    return f"{1e3 * middle:.3g} ms ({1e3 * min(seconds):.3g} to {1e3 * max(seconds):.3g})"
