"""Checks `train` against PyTorch on Fashion-MNIST, for the MLP and the CNN.

Two runs with one seed must write the same bytes. PyTorch must load their weights strictly and
give the same outputs. From the same start and batches, its own loop must give the same losses.

Needs torch, safetensors and numpy.
"""

import argparse
import gzip
import json
import math
import subprocess
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
STEPS = 30
WARMUP_STEPS = 5
BATCH_SIZE = 64


def dense_stack(*widths: int) -> Any:
    return nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))


def make_mlp() -> Any:
    return nn.ModuleDict({"layers": dense_stack(784, 256, 128, 100, 10)})


def make_cnn() -> Any:
    convs = nn.ModuleList([nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 64, 3, padding=1)])
    return nn.ModuleDict({"convs": convs, "layers": dense_stack(64 * 7 * 7, 128, 10)})


def forward(model: Any, x: Any) -> Any:
    for conv in getattr(model, "convs", []):
        x = functional.max_pool2d(conv(x).relu(), 2)
    x = x.flatten(1)
    for layer in model.layers[:-1]:
        x = layer(x).relu()
    return model.layers[-1](x)


def read_training_data(folder: Path) -> tuple[Any, Any]:
    def read(name: str, header_size: int) -> Any:
        content = bytearray(gzip.decompress((folder / name).read_bytes()))
        return torch.from_numpy(np.frombuffer(content, np.uint8, offset=header_size))

    images = read("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
    return images[: STEPS * BATCH_SIZE] / 255, read("train-labels-idx1-ubyte.gz", 8).long()


def rate_factor(step: int) -> float:
    if step < WARMUP_STEPS:
        return (step + 1) / WARMUP_STEPS
    return (1 + math.cos(math.pi * (step - WARMUP_STEPS) / (STEPS - WARMUP_STEPS))) / 2


def losses_in_pytorch(model: Any, images: Any, labels: Any) -> list[float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
    losses = []
    for batch, targets in zip(images.split(BATCH_SIZE), labels.split(BATCH_SIZE), strict=False):
        optimizer.zero_grad()
        loss = functional.cross_entropy(forward(model, batch), targets)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def check(name: str, make_model: Callable[[], Any], train: Path, data: Path, work: Path) -> bool:
    def run(folder: str, *overrides: str) -> Path:
        run_dir = work / f"{name}_{folder}"
        command = [str(train), f"--config={EXAMPLES}/{name}.txtpb", f"--run_dir={run_dir}"]
        subprocess.run([*command, f"data.path={data}", *overrides], check=True, capture_output=True)
        return run_dir

    weights, again = (run(x, "trainer.max_steps=100") / "model.safetensors" for x in "ab")
    repeats = weights.read_bytes() == again.read_bytes()

    in_order = run(
        "in_order",
        f"model.weights={weights}",
        "data={ shuffle: false val_fraction: 0 }",
        "checkpoint=null",
        "optimizer.lr=2e-4",
        "optimizer.weight_decay=0.1",
        f"schedule.warmup_steps={WARMUP_STEPS}",
        f"trainer={{ max_steps: {STEPS} log_every_n_steps: 1 }}",
        'taps=[{ path: "trainer/forward" save: true until_step: 1 }]',
    )
    model = make_model()
    model.load_state_dict(load_file(weights), strict=True)
    images, labels = read_training_data(data)
    logged = load_file(in_order / "logged/step_000000001.safetensors")
    outputs = forward(model, images[:BATCH_SIZE])
    output_gap = (outputs - logged["taps/trainer/forward/logits"]).abs().max().item()
    lines = (in_order / "metrics.jsonl").read_text().splitlines()
    loss_gap = max(
        abs(json.loads(line)["train/loss"] - loss)
        for line, loss in zip(lines, losses_in_pytorch(model, images, labels), strict=True)
    )
    print(f"{name}: repeats {repeats}, outputs within {output_gap:.1e}, losses {loss_gap:.1e}")
    return bool(repeats and output_gap < 1e-4 and loss_gap < 1e-3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the built //tools:train")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        results = [
            check(name, make_model, arguments.train.resolve(), arguments.data, Path(work))
            for name, make_model in [("fashion_mlp", make_mlp), ("fashion_cnn", make_cnn)]
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
