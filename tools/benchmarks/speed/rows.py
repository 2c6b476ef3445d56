"""The kinds of work that are measured. Every contender takes its settings from here."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

DIGITS = Path(__file__).resolve().parents[3] / "third_party/digits/digits.csv.gz"


@dataclass(frozen=True)
class Row:
    """One model with its data and its optimizer."""

    # Also the name of the peers' model.
    model: str
    title: str
    sconce_model: str
    data: Literal["digits", "fashion", "text", "images"]
    batch: int
    lr: float
    weight_decay: float
    beta2: float = 0.999
    clip: float = 0
    context: int = 0
    bf16: bool = False
    # The least ratio of a peer's step time to Sconce's.
    targets: dict[str, float] = field(default_factory=dict)
    has_libtorch_loop: bool = True
    # Whether one thread may win, so that it is worth compiling for one too.
    is_small: bool = False
    # How many times as long as a peer's Sconce's turn is, since it includes the warm-up.
    stretch: int = 1

    @property
    def name(self) -> str:
        return self.model + ("_bf16" if self.bf16 else "")


TUNED_ROWS = [
    Row(
        "digits",
        "digits MLP 64-64-10, batch 32",
        "[sconce.mlp] { hidden: [64] }",
        "digits",
        batch=32,
        lr=0.003,
        weight_decay=0.01,
        targets={"lightning": 25, "tuned": 4, "libtorch": 1},
        is_small=True,
    ),
    Row(
        "fashion_mlp",
        "Fashion MLP 784-256-128-100-10, batch 64",
        "[sconce.mlp] { hidden: [256, 128, 100] }",
        "fashion",
        batch=64,
        lr=0.002,
        weight_decay=0.05,
        targets={"lightning": 5, "tuned": 2, "libtorch": 1},
        is_small=True,
    ),
    Row(
        "fashion_cnn",
        "Fashion CNN, batch 64",
        "[sconce.cnn] { channels: [32, 64]  hidden: [128] }",
        "fashion",
        batch=64,
        lr=0.002,
        weight_decay=0.05,
        targets={"lightning": 2, "tuned": 1.4, "libtorch": 1},
        stretch=2,
    ),
    Row(
        "gpt",
        "Shakespeare GPT, batch 12",
        "[sconce.gpt2] { layers: 4  width: 128  heads: 4  activation: GELU  bias: false"
        "  dropout: 0 }",
        "text",
        batch=12,
        lr=0.001,
        weight_decay=0.1,
        beta2=0.99,
        clip=1,
        context=64,
        targets={"lightning": 2, "tuned": 1.8, "libtorch": 1},
        stretch=2,
    ),
]

UNTUNED_ROWS = [
    Row(
        "resnet18",
        "ResNet-18, 64 pixels, batch 16",
        "[sconce.resnet] { preset: RESNET18 }",
        "images",
        batch=16,
        lr=0.001,
        weight_decay=0.01,
        targets={"tuned": 1},
        has_libtorch_loop=False,
        stretch=5,
    ),
    Row(
        "llama",
        "Llama of 20M, context 128, batch 4",
        "[sconce.llama] { layers: 6  width: 512  heads: 8  feed_forward_width: 1536 }",
        "text",
        batch=4,
        lr=0.0003,
        weight_decay=0.1,
        beta2=0.99,
        clip=1,
        context=128,
        targets={"tuned": 1},
        has_libtorch_loop=False,
        stretch=6,
    ),
]


def in_bf16(row: Row) -> Row:
    """The same work in mixed precision, which has no targets."""
    return dataclasses.replace(row, title=f"{row.title}, bf16", bf16=True, targets={})


ROWS = {
    row.name: row
    for row in [*TUNED_ROWS, *UNTUNED_ROWS, *map(in_bf16, [*TUNED_ROWS, *UNTUNED_ROWS])]
}


@dataclass(frozen=True)
class Sources:
    """Where the data are."""

    fashion: Path
    text: Path
    # For the files that are generated.
    scratch: Path

    @property
    def images(self) -> Path:
        return self.scratch / "images.npz"

    def as_arguments(self) -> list[str]:
        return [str(self.fashion), str(self.text), str(self.scratch)]


def quoted(path: Path) -> str:
    """A path as a string of a config."""
    return json.dumps(str(path), ensure_ascii=False)


def sconce_config(row: Row, sources: Sources) -> str:
    """Like the Lightning peer, it has no validation, progress bar or checkpoints."""
    data = {
        "digits": "test_fraction: 0  [sconce.digits] {}",
        "fashion": f"[sconce.idx] {{ path: {quoted(sources.fashion)} }}",
        "text": "test_fraction: 0  "
        f"[sconce.text] {{ path: {quoted(sources.text)}  context: {row.context} }}",
        "images": f"test_fraction: 0  [sconce.arrays] {{ path: {quoted(sources.images)} }}",
    }[row.data]
    return f"""name: "{row.name}"
seed: 1
model {{ {row.sconce_model} }}
data {{ batch_size: {row.batch}  drop_last: true  val_fraction: 0  {data} }}
optimizer {{
  [sconce.adamw] {{ lr: {row.lr}  beta2: {row.beta2}  weight_decay: {row.weight_decay} }}
}}
trainer {{
  accelerator: CPU
  precision: {"BF16_MIXED" if row.bf16 else "FP32"}
  gradient_clip_val: {row.clip}
  limit_test_batches {{ count: 0 }}
  enable_progress_bar: false
  enable_checkpointing: false
}}
"""
