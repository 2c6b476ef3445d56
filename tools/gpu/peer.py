"""Usage: peer.py ROW eager|compiled FOLDER. PyTorch's side of step_times.py.

It writes the row's data and Sconce's config.txtpb to FOLDER, warms up and prints a line. For each
line of input it then trains for a second or more, and prints the seconds of a step. The loop has
fused AdamW and channels-last images, and all its data is on the GPU.
"""

import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy
import peer_data
import peer_models
import rows
import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 50257
GPT2 = rows.Row(
    "gpt2",
    "GPT-2 small, context 1,024, batch 32",
    "[sconce.gpt2] { preset: SMALL  dropout: 0  attention_dropout: 0 }",
    "text",
    batch=32,
    lr=0.0003,
    weight_decay=0.1,
    beta2=0.95,
    clip=1,
    context=1024,
    bf16=True,
)


class Gpt2Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(768), nn.LayerNorm(768)])
        self.inward, self.outward = nn.Linear(768, 2304), nn.Linear(768, 768)
        self.up, self.down = nn.Linear(768, 3072), nn.Linear(3072, 768)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.inward(self.norms[0](x)).chunk(3, 2)
        heads = (part.unflatten(2, (12, 64)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.outward(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norms[1](x)), approximate="tanh"))


def gpt2_small() -> nn.Module:
    """Its vocabulary is rounded up to a multiple of 64, as those who tune it do."""
    model = peer_models.Gpt(50304, GPT2.context, width=768)
    model.blocks = nn.Sequential(*(Gpt2Block() for _ in range(12)))
    model.norm = nn.LayerNorm(768)
    peer_models.draw_matrices(model)
    return model


def write_data(row: rows.Row, sources: rows.Sources) -> None:
    """Random values, which cost what real ones do."""
    random = numpy.random.default_rng(1)
    if row.data == "images":
        peer_data.write_images(sources)
    elif row.data == "text":
        # Each character is a token, and these have no gap for surrogates.
        symbols = numpy.arange(VOCABULARY if row is GPT2 else 65, dtype="<u4") + 0x10000
        text = numpy.concatenate([symbols, random.choice(symbols, 2_000_000)])
        sources.text.write_text(text.tobytes().decode("utf-32-le"), "utf-8")
    elif row.data == "fashion":
        for name, count in (("train", 60000), ("t10k", 100)):
            images = struct.pack(">4I", 0x803, count, 28, 28) + random.bytes(count * 784)
            labels = random.integers(0, 10, count, numpy.uint8).tobytes()
            (sources.fashion / f"{name}-images-idx3-ubyte").write_bytes(images)
            (sources.fashion / f"{name}-labels-idx1-ubyte").write_bytes(
                struct.pack(">2I", 0x801, count) + labels
            )


def main() -> None:
    name, mode, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    row = GPT2 if name == GPT2.name else rows.ROWS[name]
    sources = rows.Sources(fashion=folder, text=folder / "text.txt", scratch=folder)
    write_data(row, sources)
    (folder / "config.txtpb").write_text(rows.sconce_config(row, sources))

    inputs, targets = peer_data.load(row, sources)
    classes = peer_data.class_count(targets)
    model = (gpt2_small() if row is GPT2 else peer_models.make_model(row, classes, True)).cuda()
    optimizer = peer_models.make_optimizer(row, model, tuned=True)
    inputs, targets = peer_data.scaled(inputs).cuda(), targets.cuda()
    loss_of: Callable[[nn.Module, Tensor, Tensor], Tensor] = peer_models.loss_of
    if mode == "compiled":
        # This mode adds CUDA graphs, which only a small model needs.
        loss_of = torch.compile(loss_of, mode=None if row is GPT2 else "reduce-overhead")

    def train(count: int) -> float:
        start = time.perf_counter()
        for chosen in torch.randint(len(inputs), (count, row.batch), device="cuda"):
            with torch.autocast("cuda", torch.bfloat16, enabled=row.bf16):
                loss = loss_of(model, inputs[chosen], targets[chosen])
            loss.backward()
            if row.clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), row.clip)
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    train(5)
    steps = max(round(1 / train(10)), 25)
    print("ready", flush=True)
    for _ in sys.stdin:
        print(train(steps), flush=True)


if __name__ == "__main__":
    main()
