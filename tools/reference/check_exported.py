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

Build = Callable[[], exported_cases.Built]
TOLERANCE = 1e-4


def named(result: Any) -> dict[str, Tensor]:
    """Names the tensors in a model's result as Sconce does."""
    leaves = _pytree.tree_flatten_with_path(result)[0]
    return {
        ".".join(str(key).strip("[]'.") for key in path) or "output": leaf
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


def prepare(build: Build) -> exported_cases.Built:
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
    return model, inputs


def write(build: Build, stem: Path) -> None:
    model, inputs = prepare(build)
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


def run(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)


def compare(tools: Path, stem: Path, expected: dict[str, Tensor], *more: str) -> dict[str, float]:
    ours = stem.with_suffix(".sconce.safetensors")
    run(tools / "reference/run_exported", stem.with_suffix(".pt2"), ours, *more)
    actual = load_file(ours)
    ours.unlink()
    return {part: gap(expected, actual, part) for part in ("loss", "gradients", "outputs")}


def check(tools: Path, stem: Path, build: Build) -> tuple[str, str]:
    run(tools / "smoke", "--device=cpu", "--timeout=300", f"--model={stem}.pt2")
    narrow = load_file(stem.with_suffix(".safetensors"))
    gaps = compare(tools, stem, narrow)
    detail = ", ".join(f"{part} {value:.1e}" for part, value in gaps.items())
    if max(gaps.values()) <= TOLERANCE:
        return "passed", detail
    # Rounding can flip a ReLU or a maximum in a deep network, which 64 bits rule out.
    model, inputs = prepare(build)
    for name, value in inputs.items():
        if isinstance(value, Tensor) and value.is_floating_point():
            inputs[name] = value.double()
    wide = reference(model.double(), inputs)
    worst = max(compare(tools, stem, wide, "float64").values())
    own = gap(wide, narrow, "gradients")
    detail += f"; in float64 {worst:.1e}; PyTorch's float32 from its float64 {own:.1e}"
    return "passed in float64" if worst <= TOLERANCE else "FAILED", detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", metavar="WORD")
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    counts = dict.fromkeys(("passed", "passed in float64", "FAILED", "not exported"), 0)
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
            try:
                verdict, detail = check(flags.tools, stem, build)
            except subprocess.CalledProcessError as failure:
                verdict, detail = "FAILED", failure.stdout
        counts[verdict] += 1
        print(f"{name}: {verdict}: {' '.join(detail.split())[:400]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
