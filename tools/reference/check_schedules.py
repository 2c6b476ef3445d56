"""Checks each schedule, and RMSprop, against PyTorch step by step, in 64 bits.

Both sides get the same gradients and validation scores. Rates, momenta and weights must agree.

Needs torch.
"""

import argparse
import random
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch.optim import lr_scheduler

STEPS = 240
STEPS_PER_EPOCH = 4
WARMUP_STEPS = 12
WEIGHTS = 5
LR = 0.05
TOLERANCE = 1e-9
OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}


@dataclass
class Case:
    schedule: str
    make_scheduler: Callable[[Any], Any]
    by_epoch: bool = False
    optimizer: str = "sgd"
    options: dict[str, Any] = field(default_factory=dict)

    def optimizer_config(self) -> str:
        return component(self.optimizer, self.options | {"lr": LR})


def component(name: str, fields: dict[str, Any]) -> str:
    def spell(value: Any) -> str:
        return value.upper() if isinstance(value, str) else str(value).lower()

    return f"{name} {{ {' '.join(f'{key}: {spell(value)}' for key, value in fields.items())} }}"


def curves(length: int) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """Yields each curve's config with PyTorch's scheduler, for `length` steps or epochs."""
    same_names: list[tuple[str, Any, dict[str, Any]]] = [
        ("constant", lr_scheduler.ConstantLR, {"factor": 0.25, "total_iters": 7}),
        ("linear", lr_scheduler.LinearLR, {"start_factor": 0.3, "end_factor": 1, "total_iters": 9}),
        ("step", lr_scheduler.StepLR, {"step_size": 25}),
        ("step", lr_scheduler.StepLR, {"step_size": 7, "gamma": 0.8}),
        ("multi_step", lr_scheduler.MultiStepLR, {"milestones": [30, 5, 30, 0], "gamma": 0.5}),
        ("exponential", lr_scheduler.ExponentialLR, {"gamma": 0.97}),
    ]
    for name, scheduler, fields in same_names:
        yield component(name, fields), partial(scheduler, **fields)
    restarts = lr_scheduler.CosineAnnealingWarmRestarts
    yield "cosine_restarts { t_0: 11 }", partial(restarts, T_0=11)
    yield (
        "cosine_restarts { t_0: 3 t_mult: 3 floor: 0.1 }",
        partial(restarts, T_0=3, T_mult=3, eta_min=0.1 * LR),
    )
    yield (
        f"total_steps: {STEPS} linear {{}}",
        partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0, total_iters=length),
    )
    yield (
        f"total_steps: {STEPS} cosine {{ floor: 0.2 }}",
        partial(lr_scheduler.CosineAnnealingLR, T_max=length, eta_min=0.2 * LR),
    )


def after_warmup(make_curve: Callable[[Any], Any], optimizer: Any) -> Any:
    start = make_curve(torch.optim.SGD([torch.zeros(1)], lr=1)).get_last_lr()[0]
    warmup = lr_scheduler.LambdaLR(optimizer, lambda step: start * (step + 1) / WARMUP_STEPS)
    return lr_scheduler.SequentialLR(optimizer, [warmup, make_curve(optimizer)], [WARMUP_STEPS])


def plain_cases() -> Iterator[Case]:
    for text, make in curves(STEPS):
        yield Case(text, make)
    for text, make in curves(STEPS // STEPS_PER_EPOCH):
        yield Case(f"interval: EPOCH {text}", make, by_epoch=True)
    for text, make in curves(STEPS - WARMUP_STEPS):
        yield Case(f"warmup_steps: {WARMUP_STEPS} {text}", partial(after_warmup, make))


def one_cycle_cases() -> Iterator[Case]:
    variants: list[dict[str, Any]] = [
        {},
        {"three_phase": True, "pct_start": 0.27, "base_momentum": 0, "max_momentum": 0.5},
        {"anneal_strategy": "linear", "div_factor": 10, "final_div_factor": 7},
        {"cycle_momentum": False, "pct_start": 0.0},
    ]
    for fields, optimizer, by_epoch in product(variants, OPTIMIZERS, [False, True]):
        length = STEPS // STEPS_PER_EPOCH if by_epoch else STEPS
        interval = "interval: EPOCH " if by_epoch else ""
        yield Case(
            f"{interval}total_steps: {STEPS} {component('one_cycle', fields)}",
            partial(lr_scheduler.OneCycleLR, max_lr=LR, total_steps=length, **fields),
            by_epoch,
            optimizer,
            {} if optimizer.startswith("adam") else {"momentum": 0.9},
        )


def plateau_cases() -> Iterator[Case]:
    plateau = lr_scheduler.ReduceLROnPlateau
    yield Case("plateau {}", plateau, by_epoch=True)
    yield Case(
        "plateau { patience: 1 floor: 0.005 }",
        partial(plateau, patience=1, min_lr=0.005 * LR),
        by_epoch=True,
    )
    for mode, threshold_mode, cooldown in product(["min", "max"], ["rel", "abs"], [0, 3]):
        fields = {"mode": mode, "threshold_mode": threshold_mode, "cooldown": cooldown}
        fields |= {"factor": 0.7, "patience": 2, "threshold": 0.1}
        yield Case(component("plateau", fields), partial(plateau, **fields), by_epoch=True)


def rmsprop_cases() -> Iterator[Case]:
    constant = partial(lr_scheduler.ConstantLR, factor=1)
    others: list[dict[str, Any]] = [{}, {"alpha": 0.9, "eps": 1e-3, "weight_decay": 0.1}]
    for momentum, centered, rest in product([0, 0.9], [False, True], others):
        options = rest | {"momentum": momentum, "centered": centered}
        yield Case("constant {}", constant, optimizer="rmsprop", options=options)


def trace_in_pytorch(case: Case, inputs: list[list[float]]) -> list[list[float]]:
    weights = torch.ones(WEIGHTS, dtype=torch.float64, requires_grad=True)
    optimizer = getattr(torch.optim, OPTIMIZERS[case.optimizer])([weights], lr=LR, **case.options)
    scheduler = case.make_scheduler(optimizer)
    watches = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
    rows = []
    for step, (score, *gradients) in enumerate(inputs, start=1):
        weights.grad = torch.tensor(gradients, dtype=torch.float64)
        optimizer.step()
        group = optimizer.param_groups[0]
        momentum = -1
        if getattr(scheduler, "cycle_momentum", False):
            momentum = group["betas"][0] if "betas" in group else group["momentum"]
        rows.append([group["lr"], momentum, *weights.tolist()])
        if not case.by_epoch or step % STEPS_PER_EPOCH == 0:
            scheduler.step(*[score] if watches else [])
    return rows


def gap(case: Case, program: Path, inputs: list[list[float]]) -> float:
    """The largest difference: relative for rates, absolute for momenta and weights."""
    printed = subprocess.run(
        [program, case.optimizer_config(), case.schedule, str(STEPS_PER_EPOCH)],
        input="".join(" ".join(map(repr, row)) + "\n" for row in inputs),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    rows = [[float(word) for word in line.split()] for line in printed.splitlines()]
    theirs = torch.tensor(trace_in_pytorch(case, inputs), dtype=torch.float64)
    gaps = (torch.tensor(rows, dtype=torch.float64) - theirs).abs()
    gaps[:, 0] /= theirs[:, 0]
    return float(gaps.max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built //tools/reference:trace_optimizer")
    program = parser.parse_args().program.resolve()
    draw = random.Random(1).gauss
    inputs = [
        [3 + draw(0, 1) * step / STEPS, *(draw(0, 1) for _ in range(WEIGHTS))]
        for step in range(STEPS)
    ]
    cases = [*plain_cases(), *one_cycle_cases(), *plateau_cases(), *rmsprop_cases()]
    gaps = [gap(case, program, inputs) for case in cases]
    for case, found in zip(cases, gaps, strict=True):
        verdict = "ok" if found < TOLERANCE else "DIFFERS"
        print(f"{verdict} {found:.1e}  {case.optimizer_config()}  {case.schedule}")
    print(f"{len(cases)} cases of {STEPS} steps; the largest difference is {max(gaps):.1e}")
    return 0 if all(found < TOLERANCE for found in gaps) else 1


if __name__ == "__main__":
    raise SystemExit(main())
