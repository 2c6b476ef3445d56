"""Checks resnet, convnext, efficientnet and conformer against torchvision and torchaudio.

  presets    each published size has the reference's names and shapes, in its order
  fresh      fresh weights have the reference's means and deviations
  random     with the reference's random weights, outputs, gradients and running statistics agree
             within 1e-4 of each tensor's largest magnitude, in training and in evaluation
  published  with downloaded weights, outputs agree within 1e-3

Needs torch, torchvision, torchaudio and safetensors, and for `published`, transformers.
"""

import argparse
import importlib.machinery
import importlib.util
import itertools
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from torchvision import models

Tensors = dict[str, Any]
CLASSES = 10
FEATURES = 20
# Gradients that should be zero, such as that of a bias before a batch norm, are rounding errors.
FLOOR = {torch.float32: 1e-6, torch.float64: 1e-12}


def torchaudio_conformer() -> Any:
    """Loads that one file, since the package's extension needs one particular torch."""
    package = importlib.machinery.PathFinder.find_spec("torchaudio")
    assert package and package.origin, "torchaudio is not installed"
    path = Path(package.origin).parent / "models/conformer.py"
    spec = importlib.util.spec_from_file_location("conformer", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Conformer


class ConformerClassifier(nn.Module):
    """torchaudio's layers, between a projection and a head."""

    def __init__(self, width: int, heads: int, layers: int, kernel: int, **options: bool) -> None:
        super().__init__()
        self.projection = nn.Linear(FEATURES, width)
        encoder = torchaudio_conformer()(width, heads, 4 * width, layers, kernel, **options)
        self.conformer_layers = encoder.conformer_layers
        self.encode = encoder.forward
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Any, lengths: Any) -> Any:
        encoded, _ = self.encode(self.projection(x), lengths)
        means = [row[:length].mean(0) for row, length in zip(encoded, lengths, strict=True)]
        return self.head(torch.stack(means))


@dataclass
class Case:
    family: str
    fields: str
    reference: Callable[[], Any]
    # Whether its numbers are compared, besides its shapes.
    runs: bool = False

    def __str__(self) -> str:
        return f"[sconce.{self.family}] {{ {self.fields} }}"

    def shape(self) -> tuple[int, ...]:
        return (40, FEATURES) if self.family == "conformer" else (3, 64, 72)

    def batch(self) -> Tensors:
        batch = {"input": torch.randn(4, *self.shape()), "target": torch.randint(CLASSES, (4,))}
        # torchaudio's convolutions and norms would see any padding, and Sconce's do not.
        lengths = {"lengths": torch.tensor([40, 40, 40, 40])}
        return batch | lengths if self.family == "conformer" else batch


def cases() -> Iterator[Case]:
    running = {"resnet18", "resnet50", "resnext50_32x4d", "convnext_tiny"}
    running |= {"efficientnet_b0", "efficientnet_b5", "efficientnet_v2_s"}
    for family, pattern in [
        ("resnet", "*resne*"),
        ("convnext", "convnext*"),
        ("efficientnet", "eff*"),
    ]:
        for name in models.list_models(module=models, include=pattern):
            reference = partial(models.get_model, name, num_classes=CLASSES)
            preset = name.removeprefix(f"{family}_")
            yield Case(family, f"preset: {preset}", reference, name in running)
    for preset, sizes in [
        ("small", (144, 4, 16)),
        ("medium", (256, 4, 16)),
        ("large", (512, 8, 17)),
    ]:
        reference = partial(ConformerClassifier, *sizes, 31)
        yield Case("conformer", f"preset: {preset} dropout: 0", reference, preset == "small")
    yield Case(
        "conformer",
        "input_dim: 32 num_layers: 2 depthwise_conv_kernel_size: 5 dropout: 0 "
        "use_group_norm: true convolution_first: true",
        partial(ConformerClassifier, 32, 4, 2, 5, use_group_norm=True, convolution_first=True),
        runs=True,
    )


@dataclass
class Driver:
    program: Path
    work: Path

    def call(self, case: Case, *flags: str, classes: int = CLASSES) -> str:
        shape = ",".join(map(str, case.shape()))
        data = [f"--input_shape={shape}", f"--num_classes={classes}"]
        output = f"--output={self.work}/output.safetensors"
        command = [str(self.program), f"--config={case}", output, *data, *flags]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def tensors(self, case: Case, *flags: str, classes: int = CLASSES) -> Tensors:
        self.call(case, *flags, classes=classes)
        return dict(load_file(self.work / "output.safetensors"))

    def file_flag(self, flag: str, tensors: Tensors) -> str:
        path = self.work / f"{flag}.safetensors"
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
        return f"--{flag}={path}"


def largest_gap(ours: Tensors, theirs: Tensors) -> tuple[float, str]:
    """The largest difference beyond the floor, as a share of its tensor's largest magnitude."""
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()

    def gap(a: Any, b: Any) -> float:
        assert a.shape == b.shape and a.isfinite().all() and b.isfinite().all()
        excess = max(0.0, float((a - b).abs().max()) - FLOOR.get(b.dtype, 0))
        return excess / max(float(b.abs().max()), 1e-30)

    return max((gap(ours[name], tensor.detach()), name) for name, tensor in theirs.items())


def check_presets(driver: Driver, case: Case) -> Iterator[tuple[bool, str]]:
    with torch.device("meta"):
        state = case.reference().state_dict()
    expected = [[name, *map(str, tensor.shape)] for name, tensor in state.items()]
    listed = [line.split() for line in driver.call(case, "--list").splitlines()]
    yield listed == expected, f"{len(expected)} tensors"


def check_fresh(driver: Driver, case: Case) -> Iterator[tuple[bool, str]]:
    if not case.runs:
        return
    ours = driver.tensors(case, "--fresh_state")
    unlike = []
    for name, tensor in case.reference().state_dict().items():
        a, b = ours[name].double(), tensor.double()
        # Six standard errors of the difference.
        room = 6 * float(b.std(correction=0)) * math.sqrt(2 / b.numel()) + 1e-12
        if max(abs(a.mean() - b.mean()), abs(a.std(correction=0) - b.std(correction=0))) > room:
            unlike.append(name)
    yield not unlike, f"{len(ours)} tensors, unlike: {unlike}"


def random_reference(case: Case) -> Any:
    """No scale stays near 0 or at 1, and no bias at 0, where a mistake could hide."""
    model = case.reference()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
        elif parameter.dim() == 1 or name.endswith("layer_scale"):
            nn.init.uniform_(parameter, 0.5, 1.5)
    # Running statistics that fit the weights keep evaluation from overflowing or dying out.
    norms = {norm: norm.momentum for norm in model.modules() if hasattr(norm, "running_var")}
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        model(*(tensor for name, tensor in case.batch().items() if name != "target"))
    for norm, momentum in norms.items():
        norm.momentum = momentum
    return model


def results_in_python(
    model: Any, batch: Tensors, criterion: Callable[[Any, Any], Any] = functional.cross_entropy
) -> Tensors:
    model.zero_grad()
    # As in run_model, so that both drop the same units and blocks.
    torch.manual_seed(0)
    logits = model(*(tensor for name, tensor in batch.items() if name != "target"))
    loss = criterion(logits, batch["target"])
    loss.backward()
    results = {"outputs/logits": logits, "loss": loss}
    results |= {f"gradients/{name}": value.grad for name, value in model.named_parameters()}
    buffers = {f"buffers/{name}": value for name, value in model.named_buffers()}
    return results | buffers if model.training else results


def check_random(driver: Driver, case: Case) -> Iterator[tuple[bool, str]]:
    if not case.runs:
        return
    model, batch = random_reference(case), case.batch()
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    files = driver.file_flag("weights", state), driver.file_flag("batch", batch)
    for wide, training in itertools.product([False, True], repeat=2):
        dtype = torch.float64 if wide else torch.float32
        # In 32 bits, another layout's rounding flips some ReLUs, and gradients jump with them.
        layout = torch.contiguous_format if wide else torch.channels_last
        model.to(dtype).train(training).load_state_dict(state)
        for conv in (layer for layer in model.modules() if isinstance(layer, nn.Conv2d)):
            conv.to(memory_format=layout)
        theirs = results_in_python(model, batch | {"input": batch["input"].to(dtype)})
        ours = driver.tensors(case, *files, f"--train={training}", f"--float64={wide}")
        gap, name = largest_gap(ours, theirs)
        mode = "training" if training else "evaluation"
        yield gap <= 1e-4, f"{dtype} {mode}: {gap:.1e} in {name}"


def check_published(driver: Driver) -> Iterator[tuple[bool, str]]:
    # Transformers imports torchaudio if it finds it, and its extension may not load.
    sys.modules["torchaudio"] = None  # type: ignore[assignment]
    from huggingface_hub import snapshot_download
    from transformers import ResNetForImageClassification

    images = torch.randn(2, 3, 224, 224)
    batch = driver.file_flag("batch", {"input": images})
    for name, preset in [
        ("timm/resnet18.a1_in1k", "resnet18"),
        ("microsoft/resnet-50", "resnet50"),
    ]:
        folder = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
        case = Case("resnet", f"preset: {preset}", partial(models.get_model, preset))
        if name.startswith("timm/"):
            model = case.reference()
            model.load_state_dict(load_file(f"{folder}/model.safetensors"))
            logits = model.eval()(images)
        else:
            logits = ResNetForImageClassification.from_pretrained(folder).eval()(images).logits
        ours = driver.tensors(case, batch, f"--weights={folder}", classes=1000)
        gap, _ = largest_gap(ours, {"outputs/logits": logits})
        yield gap <= 1e-3, f"{name}: {gap:.1e}"


def main() -> int:
    checks = {"presets": check_presets, "fresh": check_fresh, "random": check_random}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run_model", type=Path, help="the built //tools/reference:run_model")
    parser.add_argument("--check", action="append", choices=[*checks, "published"])
    parser.add_argument("--filter", default="", help="takes the configs that contain this")
    arguments = parser.parse_args()
    chosen = arguments.check or [*checks, "published"]
    passes = []

    def show(title: str, results: Iterator[tuple[bool, str]]) -> None:
        torch.manual_seed(1)
        for passed, text in results:
            print("ok    " if passed else "FAILED", title, text, flush=True)
            passes.append(passed)

    with tempfile.TemporaryDirectory() as work:
        driver = Driver(arguments.run_model.resolve(), Path(work))
        for (name, check), case in itertools.product(checks.items(), cases()):
            if name in chosen and arguments.filter in str(case):
                show(f"{name} {case}", check(driver, case))
        if "published" in chosen:
            show("published", check_published(driver))
    return 0 if passes and all(passes) else 1


if __name__ == "__main__":
    raise SystemExit(main())
