"""The full-size models, and the whole jobs. Every contender takes its settings from here."""

from dataclasses import dataclass
from pathlib import Path

from rows import quoted

SAMPLES = 64


@dataclass(frozen=True)
class FullRow:
    """One model on random inputs of `shape`, which are tokens if there is a `vocabulary`."""

    title: str
    sconce_model: str
    batch: int
    shape: tuple[int, ...]
    # Without classes, each token has a token for its target.
    classes: int = 0
    vocabulary: int = 0
    # The least ratio of eager PyTorch's step time to Sconce's.
    target: float = 1
    steps: int = 3


def llama(layers: int, width: int, vocabulary: int) -> str:
    return (
        f"[sconce.llama] {{ layers: {layers}  width: {width}  heads: {width // 64}"
        f"  feed_forward_width: {width * 11 // 4}  vocabulary_size: {vocabulary} }}"
    )


IMAGE = (3, 224, 224)
FULL_ROWS = {
    "smollm2": FullRow(
        "SmolLM2-135M, 2 x 256 tokens",
        "[sconce.llama] { preset: SMOLLM2_135M }",
        batch=2,
        shape=(256,),
        vocabulary=49152,
        target=1.5,
        steps=2,
    ),
    "minilm": FullRow(
        "MiniLM, 32 x 32 tokens",
        "[sconce.bert] { preset: BASE  layers: 6  width: 384  feed_forward_width: 1536"
        "  head: SEQUENCE_CLASSIFICATION  dropout: 0.1 }",
        batch=32,
        shape=(32,),
        classes=SAMPLES,
        vocabulary=30522,
        target=1.7,
        steps=7,
    ),
    "resnet50": FullRow(
        "ResNet-50, 8 images of 224",
        "[sconce.resnet] { preset: RESNET50 }",
        batch=8,
        shape=IMAGE,
        classes=SAMPLES,
        target=2,
    ),
    "efficientnet": FullRow(
        "EfficientNet-B0, 8 images of 224",
        "[sconce.efficientnet] { preset: B0 }",
        batch=8,
        shape=IMAGE,
        classes=SAMPLES,
        target=2.5,
        steps=8,
    ),
    "gpt2": FullRow(
        "GPT-2, 2 x 256 tokens, with dropout",
        "[sconce.gpt2] { preset: SMALL  dropout: 0.1 }",
        batch=2,
        shape=(256,),
        vocabulary=50257,
        steps=2,
    ),
    "vit": FullRow(
        "ViT-B/16, 4 images of 224", "[sconce.vit] { preset: BASE_16 }", 4, IMAGE, SAMPLES, steps=2
    ),
    "convnext": FullRow(
        "ConvNeXt-T, 8 images of 224", "[sconce.convnext] { preset: TINY }", 8, IMAGE, SAMPLES
    ),
    "resnext": FullRow(
        "ResNeXt-50, 8 images of 224",
        "[sconce.resnet] { preset: RESNEXT50_32X4D }",
        8,
        IMAGE,
        SAMPLES,
    ),
}
# These are sharded.py's.
SHARDED_ROWS = {
    "llama_100m": FullRow(
        "Llama of 100M, 2 x 64 tokens a rank", llama(12, 768, 8000), 2, (64,), vocabulary=8000
    ),
    "llama_400m": FullRow(
        "Llama of 400M, 1 x 32 tokens a rank", llama(26, 1024, 32000), 1, (32,), vocabulary=32000
    ),
}


def data_path(name: str, scratch: Path) -> Path:
    return scratch / f"{name}.npz"


def full_config(row: FullRow, data: Path) -> str:
    task = "CLASSIFICATION" if row.classes else "TOKEN_CLASSIFICATION"
    tokens = "tokens: true" if row.vocabulary else ""
    return f"""model {{ {row.sconce_model} }}
data {{
  batch_size: {row.batch}  drop_last: true  val_fraction: 0  test_fraction: 0
  [sconce.arrays] {{ path: {quoted(data)}  task: {task}  {tokens} }}
}}
optimizer {{ [sconce.adamw] {{ lr: 0.0001 }} }}
trainer {{
  accelerator: CPU  log_every_n_steps: 1  enable_progress_bar: false  enable_checkpointing: false
}}
"""


@dataclass(frozen=True)
class Job:
    """A recipe of `examples/`, on the files NAME/train.SUFFIX and NAME/test.SUFFIX."""

    title: str
    example: str
    suffix: str
    columns: tuple[str, str]
    batch: int
    steps: int
    warmup: int
    # The test metric that shows the result's quality.
    metric: str
    speed_target: float
    memory_target: float


JOBS = {
    "banking77": Job(
        "Banking77 with MiniLM",
        "classify_text.txtpb",
        "csv",
        ("data.text=text", "data.target=category"),
        batch=32,
        steps=939,
        warmup=90,
        metric="accuracy",
        speed_target=3.5,
        memory_target=1 / 2,
    ),
    "gsm8k": Job(
        "GSM8K with SmolLM2 and LoRA",
        "chat_lora.txtpb",
        "jsonl",
        ("data.user=question", "data.assistant=answer"),
        batch=4,
        steps=60,
        warmup=6,
        metric="loss",
        speed_target=2.3,
        memory_target=1 / 3,
    ),
}
