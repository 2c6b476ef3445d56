#!/usr/bin/env python3
"""Exports a zoo of models, and checks that Sconce trains each as PyTorch does.

    ./bazelw build //tools:smoke //tools/reference:run_exported
    python tools/reference/check_exported.py bazel-bin/tools FOLDER [--only=WORD]

FOLDER keeps the archives and PyTorch's results, which a second run uses again. It needs torch,
torchvision, torchaudio, torchrec, timm, transformers, diffusers and safetensors.
"""

import argparse
import copy
import logging
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import exported_cases
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils import _pytree

TOLERANCE = 1e-4


def named(result: Any) -> dict[str, Tensor]:
    """Names the tensors in a model's result as Sconce does."""
    leaves = _pytree.tree_flatten_with_path(result)[0]
    return {
        ".".join(str(*vars(key).values()) for key in path) or "output": leaf
        for path, leaf in leaves
        if isinstance(leaf, Tensor)
    }


def loss_of(outputs: dict[str, Tensor]) -> Tensor:
    """Returns the model's own loss, or else the one that `smoke` uses."""
    floating = {name: value for name, value in outputs.items() if value.is_floating_point()}
    scalars = [value for value in floating.values() if value.dim() == 0]
    if "loss" in floating or len(scalars) == 1:
        return floating.get("loss", scalars[0])
    waves = ((v.flatten(), torch.arange(v.numel()).float().cos()) for v in floating.values())
    return torch.stack([nn.functional.mse_loss(*pair) for pair in waves if len(pair[0])]).sum()


def reference(model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
    torch.manual_seed(0)
    loss = loss_of(named(model.train()(**inputs)))
    if loss.requires_grad:
        loss.backward()
    results = {"loss": loss}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            results[f"gradients/{name}"] = parameter.grad
    torch.manual_seed(0)
    results |= {f"outputs/{k}": v for k, v in named(model.eval()(**inputs)).items()}
    return {name: value.detach().contiguous().clone() for name, value in results.items()}


def export(model: nn.Module, inputs: dict[str, Any], path: Path) -> Any:
    batch = {0: torch.export.Dim.DYNAMIC}
    shapes = {key: batch if isinstance(value, Tensor) else None for key, value in inputs.items()}
    program = torch.export.export(model, (), inputs, dynamic_shapes=shapes)
    torch.export.save(program, path)
    return program


def write(build: Callable[[], exported_cases.Built], stem: Path) -> None:
    torch.manual_seed(1)
    model, inputs = build()
    for module in model.modules():
        # Masks follow a tensor's memory layout, so only the tests compare dropout.
        if isinstance(module, nn.Dropout):
            module.p = 0
        # A head or a branch that starts at zero would hide the gradients before it.
        for parameter in module.parameters(recurse=False):
            if not parameter.any():
                nn.init.normal_(parameter, std=0.02)
    results = reference(copy.deepcopy(model), inputs)
    graph = str(export(model.train(), inputs, stem.with_suffix(".pt2")).graph)
    if any(word in graph for word in ("aten.bernoulli", "aten.rand", "aten.uniform")):
        export(model.eval(), inputs, stem.with_suffix(".eval.pt2"))
    save_file(results, stem.with_suffix(".safetensors"))


def gap(expected: dict[str, Tensor], actual: dict[str, Tensor], prefix: str) -> float:
    """Returns the largest difference under `prefix`, as a share of the largest value there."""
    pairs = [
        (value.double(), actual[name].double() if name in actual else torch.tensor(torch.inf))
        for name, value in expected.items()
        if name.startswith(prefix) and value.numel()
    ]
    largest = max((float(value.abs().max()) for value, _ in pairs), default=0)
    gaps = (float((a - b).abs().nan_to_num(torch.inf).max()) for a, b in pairs)
    return max(gaps, default=0) / (largest or 1)


def check(tools: Path, stem: Path) -> tuple[bool, str]:
    archive, ours = stem.with_suffix(".pt2"), stem.with_suffix(".sconce.safetensors")
    for command in (
        [tools / "reference/run_exported", archive, ours],
        [tools / "smoke", "--device=cpu", "--timeout=300", f"--model={archive}"],
    ):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return False, " ".join((done.stdout + done.stderr).split())[-400:]
    expected, actual = load_file(stem.with_suffix(".safetensors")), load_file(ours)
    ours.unlink()
    gaps = {part: gap(expected, actual, part) for part in ("loss", "gradients", "outputs")}
    return max(gaps.values()) <= TOLERANCE, ", ".join(f"{k} {v:.1e}" for k, v in gaps.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", metavar="WORD")
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    counts = dict.fromkeys(("passed", "FAILED", "not exported"), 0)
    for name, build in exported_cases.cases():
        if flags.only and not any(word in name for word in flags.only):
            continue
        stem = flags.folder / name
        try:
            if not stem.with_suffix(".safetensors").exists():
                write(build, stem)
        except Exception as error:  # Each library fails in its own way.
            verdict, detail = "not exported", f"{type(error).__name__}: {error}"
        else:
            passed, detail = check(flags.tools, stem)
            verdict = "passed" if passed else "FAILED"
        counts[verdict] += 1
        print(f"{name}: {verdict}: {' '.join(detail.split())[:400]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
