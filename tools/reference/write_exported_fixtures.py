#!/usr/bin/env python3
"""Writes the tiny archives in modules/exported/testdata, with PyTorch's results for them.

    python tools/reference/write_exported_fixtures.py

It needs only torch. Under PyTorch 2.11 it writes just features_2_11.pt2, and under 2.13 the rest.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parents[2] / "modules/exported/testdata"
BATCH = {0: torch.export.Dim.DYNAMIC}


class Features(nn.Module):
    """Uses each kind of input, output, state and region that a graph can have."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.25))
        self.tied = nn.Linear(4, 4, bias=False)
        self.tied.weight = self.body[0].weight
        self.fixed = nn.Parameter(torch.randn(4), requires_grad=False)
        self.constant = torch.randn(4)
        self.register_buffer("transient", torch.randn(4), persistent=False)

    def forward(self, x: Tensor, *, more: dict[str, Tensor], scale: int) -> dict[str, Any]:
        y = self.tied(self.body(x.relu_())) * self.fixed + self.constant + self.transient
        with torch.no_grad():
            held = y * scale
        with torch.autocast("cpu", dtype=torch.bfloat16):
            rounded = y @ torch.eye(4)
        y = torch.cond(more["sign"].sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (y + held,))
        left, right = y.split(2, 1)
        hidden = right.masked_fill(right > 2, float("-inf")).exp()
        rows = torch.arange(x.shape[0] * 4 // 2, device=x.device).view(-1, 2).to(torch.float32)
        return {"pair": (left + rows, None, hidden), "loss": y.square().mean(), "low": rounded}


class Digits(nn.Module):
    def __init__(self, outputs: int = 10) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU(inplace=True))
        self.drop = nn.Dropout(0.2)
        self.head = nn.Linear(6 * 6 * 6, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.drop(self.features(x).view(x.shape[0], -1)))


class Noisy(nn.Module):
    """Has a loss of its own, and trains in ways that no flag turns off."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(64, 10)
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, pixels: Tensor, labels: Tensor) -> dict[str, Tensor]:
        x = pixels.flatten(1)
        if self.training:
            self.calls += 1
            x = x + torch.randn_like(x) / self.calls
        logits = self.head(x)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


class Auxiliary(nn.Linear):
    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"logits": super().forward(x.flatten(1)), "penalty": self.weight.abs().sum()}


def save(name: str, program: Any) -> None:
    for module in program.graph_module.modules():
        for node in module.graph.nodes if hasattr(module, "graph") else ():
            node.meta.pop("stack_trace", None)  # It names files of this machine.
    torch.export.save(program, FOLDER / f"{name}.pt2")


def export(model: nn.Module, *inputs: Tensor) -> Any:
    return torch.export.export(model, inputs, dynamic_shapes=(BATCH,) * len(inputs))


def features_results(model: Features) -> dict[str, Tensor]:
    """Trains on a batch of another size than the example's, then evaluates the other branch."""
    x, sign = torch.randn(5, 4), torch.ones(5)
    results = {"x": x, "sign": sign}
    for mode, more in (("train", sign), ("eval", -sign)):
        torch.manual_seed(0)
        out = model.train(mode == "train")(x.clone(), more={"sign": more}, scale=3)
        flat = {"pair.0": out["pair"][0], "pair.2": out["pair"][2], "loss": out["loss"]}
        results |= {f"{mode}/{name}": value.detach() for name, value in flat.items()}
        results[f"{mode}/low"] = out["low"].detach()
        if mode == "train":
            out["loss"].backward()
    trained = ((name, p) for name, p in model.named_parameters() if p.requires_grad)
    results |= {f"gradients/{name}": parameter.grad for name, parameter in trained}
    return results | {f"state/{name}": value for name, value in model.state_dict().items()}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(1)
    model = Features()
    keywords = {"more": {"sign": torch.ones(3)}, "scale": 3}
    shapes = {"x": BATCH, "more": {"sign": BATCH}, "scale": None}
    program = torch.export.export(
        copy.deepcopy(model), (torch.randn(3, 4),), keywords, dynamic_shapes=shapes
    )
    if torch.__version__.startswith("2.11"):
        save("features_2_11", program)
        return
    save("features", program)
    torch.save(features_results(model), FOLDER / "features_results.pt")

    images, labels = torch.randn(2, 1, 8, 8), torch.tensor([1, 2])
    digits, noisy = Digits(), Noisy()
    save("digits", export(digits.train(), images))
    save("fixed_batch", torch.export.export(nn.Linear(8, 2), (images,)))
    save("functional", export(digits.train(), images).run_decompositions())
    save("functional.eval", export(digits.eval(), images))
    save("regressor", export(nn.Sequential(nn.Linear(2, 1), nn.Flatten(0)), torch.randn(2, 2)))
    save("noisy", export(noisy.train(), images, labels))
    save("noisy.eval", export(noisy.eval(), images, labels))
    save("auxiliary", export(Auxiliary(64, 10), images))
    coder = nn.Sequential(nn.Linear(8, 2), nn.Linear(2, 8))
    coder[1].weight = nn.Parameter(coder[0].weight.t())
    save("transposed", export(coder, images))


if __name__ == "__main__":
    main()
