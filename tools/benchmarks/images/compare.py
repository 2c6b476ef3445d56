#!/usr/bin/env python3
"""Compares Sconce's JPEG batches with those of torchvision's ImageFolder with two workers.

    ./bazelw build //tools/benchmarks/images:measure
    python tools/benchmarks/images/compare.py bazel-bin/tools/benchmarks/images/measure

Both decode on two threads or processes, from the page cache, into normalised batches of 32 at
224 x 224. Each measurement is a fresh process and leaves out its first epoch, and the contenders
take turns at going first. Without --folder, the images are parts of scikit-learn's two sample
photographs, in ImageNet's usual sizes. Exits 1 if the bar is missed. Needs torch and torchvision.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BAR = 1.5
WORKERS = 2
BATCH_SIZE = 32
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PIPELINES = {"train": "random_resized_crop {} flip: true", "evaluate": "resize: 256"}


def write_photographs(root: Path, count: int) -> None:
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    chance = random.Random(0)
    for i in range(count):
        photograph = photographs[i % 2]
        left, top = chance.randrange(photograph.width - 500), chance.randrange(50)
        image = photograph.crop((left, top, left + 500, top + chance.choice([333, 375])))
        if chance.random() < 0.25:
            image = image.transpose(Image.Transpose.ROTATE_90)
        folder = root / f"class{i % 2}"
        folder.mkdir(exist_ok=True)
        image.save(folder / f"{i}.jpg", quality=95, subsampling=chance.choice([0, 2]))


def measure_torchvision(folder: Path, pipeline: str, epochs: int) -> float:
    from torch.utils.data import DataLoader
    from torchvision import datasets
    from torchvision import transforms as tv

    steps = [tv.Resize(256), tv.CenterCrop(224)]
    if pipeline == "train":
        steps = [tv.RandomResizedCrop(224), tv.RandomHorizontalFlip()]
    transform = tv.Compose([*steps, tv.ToTensor(), tv.Normalize(MEAN, DEVIATION)])
    images = datasets.ImageFolder(folder, transform)
    loader = DataLoader(
        images, BATCH_SIZE, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )
    for _ in loader:
        pass
    start = time.perf_counter()
    count = sum(len(inputs) for _ in range(epochs) for inputs, _targets in loader)
    return count / (time.perf_counter() - start)


def compare(args: argparse.Namespace, folder: Path, pipeline: str) -> bool:
    config = (
        f"batch_size: {BATCH_SIZE} images {{ path: '{folder}' size: 224 {PIPELINES[pipeline]} "
        f"mean: {MEAN} deviation: {DEVIATION} }}"
    )
    options = [f"--folder={folder}", f"--epochs={args.epochs}", f"--torchvision={pipeline}"]
    commands = {
        "Sconce": [args.program, config, str(WORKERS), str(args.epochs)],
        "torchvision": [sys.executable, __file__, args.program, *options],
    }
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(args.rounds):
        for name in sorted(commands, reverse=turn % 2 == 1):
            rates[name].append(float(subprocess.check_output(commands[name])))
    ratios = [ours / theirs for ours, theirs in zip(*rates.values(), strict=True)]
    ratio: float = statistics.median(ratios)
    medians = ", ".join(f"{name} {statistics.median(rate):.0f}" for name, rate in rates.items())
    print(
        f"{pipeline}: images a second: {medians}; ratio {ratio:.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f}), bar {BAR}"
    )
    return ratio >= BAR


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="the measure program")
    parser.add_argument("--folder", type=Path, help="JPEGs in a folder for each class")
    parser.add_argument("--images", type=int, default=1024, help="how many to make otherwise")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--torchvision", choices=PIPELINES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.torchvision:
        print(measure_torchvision(args.folder, args.torchvision, args.epochs))
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder is None:
            write_photographs(Path(scratch), args.images)
        met = [compare(args, args.folder or Path(scratch), pipeline) for pipeline in PIPELINES]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
