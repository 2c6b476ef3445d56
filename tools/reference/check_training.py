"""Checks `train` against PyTorch on Fashion-MNIST, for the MLP and the CNN.

Two runs with one seed must write the same bytes. PyTorch must load their weights strictly and
give the same outputs. From the same start and batches, its own loop must give the same losses.

With --trace, it also checks each optimizer against PyTorch's on a small problem.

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
from torch import nn, optim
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


# A config, a clipping norm, the gap allowed, and PyTorch's optimizers for the table, the matrix,
# the bias and the complex wave.
OPTIMIZERS: list[tuple[str, float, float, Callable[[list[Any]], list[Any]]]] = [
    ("sgd { lr: 0.05 }", 0, 1e-12, lambda p: [optim.SGD(p, 0.05)]),
    ("sgd { lr: 0.05 momentum: 0.9 }", 0.5, 1e-12, lambda p: [optim.SGD(p, 0.05, 0.9)]),
    ("adam { lr: 0.05 }", 0.5, 1e-12, lambda p: [optim.Adam(p, 0.05)]),
    ("adamw { lr: 0.05 }", 0, 1e-12, lambda p: [optim.AdamW(p, 0.05)]),
    ("rmsprop { centered: true }", 0, 1e-12, lambda p: [optim.RMSprop(p, centered=True)]),
    (
        "sparse_adam { lr: 0.05 eps: 1e-3 }",
        0.5,
        1e-12,
        lambda p: [optim.SparseAdam(p[:1], 0.05, eps=1e-3), optim.Adam(p[1:], 0.05, eps=1e-3)],
    ),
    (
        "adagrad { lr: 0.1 lr_decay: 0.1 initial_accumulator_value: 0.2 }",
        0,
        1e-12,
        lambda p: [optim.Adagrad(p, 0.1, 0.1, initial_accumulator_value=0.2)],
    ),
    ("adagrad { weight_decay: 0.1 }", 0, 1e-12, lambda p: [optim.Adagrad(p, weight_decay=0.1)]),
    (
        "muon { lr: 0.02 }",
        0,
        2e-3,
        lambda p: [optim.Muon(p[:2], 0.02), optim.AdamW(p[2:], 0.02, weight_decay=0.1)],
    ),
    (
        "muon { lr: 0.02 nesterov: false adjust_lr_fn: MATCH_RMS_ADAMW } "
        "groups { match: 'table' orthogonalize: false }",
        0,
        2e-3,
        lambda p: [
            optim.Muon(p[1:2], 0.02, nesterov=False, adjust_lr_fn="match_rms_adamw"),
            optim.AdamW([p[0], *p[2:]], 0.02, weight_decay=0.1),
        ],
    ),
    (
        "lbfgs { max_iter: 2 max_eval: 30 history_size: 4 }",
        0,
        1e-8,
        lambda p: [optim.LBFGS(p, 1, 2, 30, history_size=4, line_search_fn="strong_wolfe")],
    ),
    (
        "lbfgs { lr: 0.1 max_iter: 3 line_search_fn: NONE }",
        0,
        1e-8,
        lambda p: [optim.LBFGS(p, 0.1, 3)],
    ),
    (
        "adam { lr: 0.05 } groups { match: 'bias' beta1: 0.5 eps: 0.1 } "
        "groups { match: 'wave' lr: 0.1 set: 'beta2=0.9' }",
        0,
        1e-12,
        lambda p: [
            optim.Adam(p[:2], 0.05),
            optim.Adam(p[2:3], 0.05, (0.5, 0.999), 0.1),
            optim.Adam(p[3:], 0.1, (0.9, 0.9)),
        ],
    ),
]


def solve_in_pytorch(make_optimizers: Callable[[list[Any]], list[Any]], clip: float) -> Any:
    """Does what trainer/testing/reference_problem.h does."""

    def sines(*shape: int) -> Any:
        return torch.arange(1, math.prod(shape) + 1).double().square().sin().view(shape)

    starts = [sines(6, 3), sines(5, 3), sines(5), torch.view_as_complex(sines(4, 2))]
    table, matrix, bias, wave = parameters = [nn.Parameter(start) for start in starts]
    optimizers = make_optimizers(parameters)

    def differentiate(i: int) -> Any:
        for parameter in parameters:
            parameter.grad = None
        rows = table[torch.tensor([i, 2 * i + 1, i]) % 6]
        loss = (functional.linear(rows, matrix, bias).tanh() - 0.5).square().mean()
        loss = loss + (wave * wave - (1 + 2j)).abs().square().mean()
        loss.backward()
        return loss.detach()

    for step in range(10):
        if isinstance(optimizers[0], optim.LBFGS):
            optimizers[0].step(lambda: differentiate(0))
            continue
        differentiate(step)
        if clip > 0:
            nn.utils.clip_grad_norm_(parameters, clip)
        if isinstance(optimizers[0], optim.SparseAdam):
            table.grad = table.grad.to_sparse(1)
        for optimizer in optimizers:
            optimizer.step()
    reals = [table, matrix, bias, torch.view_as_real(wave)]
    return torch.cat([real.detach().flatten() for real in reals])


def check_optimizers(trace: Path) -> bool:
    agrees = True
    for config, clip, tolerance, make_optimizers in OPTIMIZERS:
        printed = subprocess.run([trace, config, str(clip)], check=True, capture_output=True).stdout
        ours = torch.tensor([float(line) for line in printed.split()], dtype=torch.float64)
        gap = (ours - solve_in_pytorch(make_optimizers, clip)).abs().max().item()
        print(f"{config}: within {gap:.1e}")
        agrees &= gap < tolerance
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the built //tools:train")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--trace", type=Path, help="the built //tools/reference:trace_optimizer")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        results = [
            check(name, make_model, arguments.train.resolve(), arguments.data, Path(work))
            for name, make_model in [("fashion_mlp", make_mlp), ("fashion_cnn", make_cnn)]
        ]
    if arguments.trace is not None:
        results.append(check_optimizers(arguments.trace.resolve()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
