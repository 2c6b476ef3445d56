#!/usr/bin/env python3
"""Trains models from torch.export in turns with the same models in eager PyTorch.

Needs Python with torch, timm and transformers. docs/speed.md gives the method. Exits 1 if a target
is missed.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import numpy as np
import timm
import torch
import transformers
from processes import Training
from rows import quoted
from serving import Message, Turn
from torch import Tensor, nn

CLASSES = 10
VOCABULARY = 2000


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=256,
            intermediate_size=768,
            num_hidden_layers=4,
            num_attention_heads=4,
            use_cache=False,
        )
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens).logits


def image_case(name: str, pixels: int, batch: int) -> tuple[nn.Module, Tensor, Tensor, int]:
    model = timm.create_model(name, num_classes=CLASSES, drop_path_rate=0)
    return (
        model,
        torch.randn(8 * batch, 3, pixels, pixels),
        torch.arange(8 * batch) % CLASSES,
        batch,
    )


def llama_case() -> tuple[nn.Module, Tensor, Tensor, int]:
    tokens = torch.randint(VOCABULARY, (256, 129))
    return Llama(), tokens[:, :-1].clone(), tokens[:, 1:].clone(), 8


CASES: dict[str, Callable[[], tuple[nn.Module, Tensor, Tensor, int]]] = {
    "Llama": llama_case,
    "ResNet-18": partial(image_case, "resnet18", 64, 16),
    "MobileNetV3": partial(image_case, "mobilenetv3_large_100", 96, 16),
    "Swin": partial(image_case, "swin_tiny_patch4_window7_224", 224, 4),
}


def eager_loop(model: nn.Module, x: Tensor, y: Tensor, seconds: float) -> Callable[[], Message]:
    if x.dim() == 4:
        model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def take_turn() -> Message:
        turn = Turn({"seconds": seconds, "steps": 2})
        while True:
            loss = nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if turn.count_step():
                return turn.result(loss.item())

    take_turn()
    return take_turn


def run_sconce(
    train: Path, scratch: Path, batch: int, seconds: float, task: str, model: str
) -> Message:
    config = f"""model {{ {model} }}
data {{
  batch_size: {batch}  drop_last: true  val_fraction: 0  test_fraction: 0
  [sconce.arrays] {{ path: {quoted(scratch / "data.npz")}  task: {task} }}
}}
optimizer {{ [sconce.adamw] {{ lr: 0.0001 }} }}
trainer {{ accelerator: CPU  enable_progress_bar: false  enable_checkpointing: false }}
"""
    with Training(train, scratch, config, f"trainer.max_time={seconds:f}s") as run:
        return run.finish()


def measure(name: str, train: Path, rounds: int, seconds: float) -> dict[str, list[float]]:
    """Returns each contender's seconds a step, for each round."""
    torch.manual_seed(1)
    model, x, y, batch = CASES[name]()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        np.savez(scratch / "data.npz", x=x.numpy(), y=y.numpy())
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(model.train(), (x[:batch].clone(),), dynamic_shapes=shapes)
        torch.export.save(program, scratch / "net.pt2")
        task = "TOKEN_CLASSIFICATION" if y.dim() == 2 else "CLASSIFICATION"
        run = partial(run_sconce, train, scratch, batch, 2 * seconds, task)
        contenders: dict[str, Callable[[], Message]] = {
            "exported": partial(
                run, f"[sconce.exported] {{ path: {quoted(scratch / 'net.pt2')} }}"
            ),
            "eager": eager_loop(model, x[:batch], y[:batch], seconds),
        }
        if name == "ResNet-18":
            contenders["zoo"] = partial(run, "[sconce.resnet] { preset: RESNET18 }")
        times: dict[str, list[float]] = {contender: [] for contender in contenders}
        for index in range(rounds):
            for contender in harness.in_turn(contenders, index):
                times[contender].append(harness.step_seconds(contenders[contender]()))
    return times


def main() -> int:
    parser = harness.common_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="the length of PyTorch's turn")
    flags = parser.parse_args()
    train = harness.program(flags.train, "tools:train")
    torch.set_flush_denormal(True)
    results = {name: measure(name, train, flags.rounds, flags.seconds) for name in CASES}
    harness.save(flags.json, results)
    verdict = harness.Verdicts()
    lines = []
    for name, times in results.items():
        for peer in sorted(times.keys() - {"exported"}):
            shares = harness.ratios(times["exported"], times[peer])
            most = 1.1 if peer == "zoo" else 1
            step = harness.duration(statistics.median(times["exported"]))
            target = verdict(f"{most}", statistics.median(shares) <= most)
            lines.append([name, step, peer, harness.spread(shares), target])
    print(harness.processor(), end="\n\n")
    harness.print_table(["Model", "Step", "Beside", "Share of its time", "At most"], lines)
    return verdict.exit_status


if __name__ == "__main__":
    sys.exit(main())
