"""Runs examples/finetune_resnet.txtpb from the published ResNet-18 and from random weights.

The data is a few hundred images of Fashion-MNIST, written as folders of PNG files. The published
weights must give the better test accuracy.

Needs huggingface_hub and pillow.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from huggingface_hub import snapshot_download
from PIL import Image

CONFIG = Path(__file__).resolve().parents[2] / "examples/finetune_resnet.txtpb"
SIDE = 28


def write_images(source: Path, prefix: str, per_class: int, folder: Path) -> None:
    pixels = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    seen: Counter[int] = Counter()
    for index, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= per_class:
            path = folder / str(label) / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            start = index * SIDE * SIDE
            Image.frombytes("L", (SIDE, SIDE), pixels[start : start + SIDE * SIDE]).save(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the built //tools:train")
    parser.add_argument("overrides", nargs="*", help="for both runs, such as seed=2")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    published = snapshot_download(
        "timm/resnet18.a1_in1k", allow_patterns=["config.json", "model.safetensors"]
    )
    accuracy = {}
    with tempfile.TemporaryDirectory() as work:
        write_images(arguments.data, "train", 30, Path(work, "images/train"))
        write_images(arguments.data, "t10k", 100, Path(work, "images/test"))
        for name, weights in [("published", published), ("random", "null")]:
            flags = [f"--config={CONFIG}", f"--run_dir={work}/{name}", *arguments.overrides]
            paths = [f"model.weights={weights}", f"data.path={work}/images"]
            start = time.monotonic()
            subprocess.run(
                [arguments.train.resolve(), *flags, *paths], check=True, stdout=subprocess.DEVNULL
            )
            summary = json.loads(Path(work, name, "summary.json").read_text())
            accuracy[name] = summary["metrics"]["test/accuracy"]
            print(f"{name}: test accuracy {accuracy[name]:.3f} in {time.monotonic() - start:.0f} s")
    return 0 if accuracy["published"] > accuracy["random"] else 1


if __name__ == "__main__":
    raise SystemExit(main())
