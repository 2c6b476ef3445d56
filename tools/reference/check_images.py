#!/usr/bin/env python3
"""Checks Sconce's images against Pillow and torchvision.

    ./bazelw build //tools/reference:dump_data
    python tools/reference/check_images.py bazel-bin/tools/reference/dump_data

Every kind of file goes through every transform. torchvision's random transforms are fed Sconce's
random numbers, so their choices are checked too. Needs torch, torchvision, pillow and safetensors.
"""

import struct
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from dumped_data import dump, make_parser
from PIL import Image, ImageOps
from torchvision import datasets
from torchvision import transforms as tv

Transform = Callable[[Any], Any]

SEED = 7  # As in dump_data.cc.
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
ORIENTATION_TAG = 0x112
MASK = 2**64 - 1


class SplitMix:
    """The numbers of trainer/data/split_mix.h, in the guise of torch's functions."""

    def __init__(self, sample: int) -> None:
        self.state = SEED
        for stream in (0, sample):
            self.state = self.next() ^ stream
            self.state = self.next()

    def next(self) -> int:
        bits = self.state = (self.state + 0x9E3779B97F4A7C15) & MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
        return bits ^ bits >> 31

    def randint(self, low: int, high: int, size: object) -> torch.Tensor:
        return torch.full(size, low + (self.next() * (high - low) >> 64))

    def uniform_(self, low: float, high: float) -> torch.Tensor:
        share = (self.next() >> 11) / 2**53
        return torch.tensor(float(low) + float(high - low) * share, dtype=torch.float64)


def apply_with_our_numbers(transform: Transform, image: Image.Image, sample: int) -> torch.Tensor:
    random = SplitMix(sample)
    flip = random.uniform_(0, 1)
    with mock.patch.multiple(
        torch, rand=lambda _: flip, randint=random.randint, empty=lambda _: random
    ):
        image = transform(image)
    return tv.functional.to_tensor(image)


def write_interlaced_png(path: Path, pixels: np.ndarray) -> None:
    """Writes 16-bit RGBA in Adam7's passes, neither of which Pillow can."""

    def chunk(name: bytes, data: bytes) -> bytes:
        return struct.pack(f">I4s{len(data)}sI", len(data), name, data, zlib.crc32(name + data))

    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in pixels[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 6, 0, 0, 1)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def write_webp_and_tiff(folder: Path, picture: Callable[[str], Image.Image]) -> None:
    folder.mkdir()
    for mode in ("RGB", "RGBA"):
        for lossless in (False, True):
            picture(mode).save(folder / f"{mode}_{lossless}.webp", lossless=lossless)
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 3
    picture("RGB").save(folder / "turned.webp", exif=exif)
    picture("RGB").save(folder / "turned.tif", exif=exif)
    picture("P").save(folder / "turned_palette.tif", exif=exif)
    picture("1").save(folder / "fax.tiff", compression="group4")
    picture("RGB").save(folder / "jpeg.tif", compression="jpeg")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"):
            picture(mode).save(folder / f"{mode}_{compression}.tif", compression=compression)


def write_every_kind(root: Path, size: Callable[[], tuple[int, int]]) -> None:
    random = np.random.default_rng(0)

    def noise(channels: int, top: int = 256) -> np.ndarray:
        return random.integers(top, size=(*size(), channels))

    def picture(mode: str) -> Image.Image:
        if mode == "P":
            return picture("RGB").quantize(200)
        if mode == "1":
            return picture("L").convert("1")
        pixels = noise(Image.getmodebands(mode)).astype(np.uint8)
        return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())

    jpeg, png = root / "jpeg", root / "png"
    jpeg.mkdir(parents=True)
    png.mkdir()
    for mode in ("L", "RGB", "CMYK"):
        for subsampling in (0, 1, 2):
            for progressive in (False, True):
                name = f"{mode}_{subsampling}_{progressive}.JPG"
                picture(mode).save(jpeg / name, subsampling=subsampling, progressive=progressive)
    picture("RGB").save(jpeg / "restarts.jpeg", restart_marker_blocks=3)
    picture("RGB").save(jpeg / "rgb.jpg", keep_rgb=True)
    picture("RGB").save(jpeg / "misnamed.jpg", "PNG")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        picture(mode).save(png / f"{mode}.png")
    picture("RGB").quantize(4).save(png / "two_bits.png", bits=2)
    picture("P").save(png / "transparent.png", transparency=3)
    write_interlaced_png(png / "rgba16.png", noise(4, 2**16))
    write_webp_and_tiff(root / "other", picture)
    for path in (png / "grey16.png", root / "other/grey16.tif"):
        Image.fromarray(noise(1, 2**16)[..., 0].astype(np.uint16)).save(path)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION_TAG] = orientation
        for path in (jpeg / f"turned{orientation}.jpg", png / f"turned{orientation}.png"):
            image = picture("RGB")
            stored = image.transpose(Image.Transpose.TRANSPOSE) if orientation > 4 else image
            stored.save(path, exif=exif)


def load(path: str) -> Image.Image:
    """ImageFolder's loader, but upright, over white, and with 16-bit grey scaled, not clipped."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    ground = Image.new("RGB", image.size, "white")
    ground.paste(image, mask=image)
    return ground


def cases() -> dict[str, list[Transform]]:
    flip = tv.RandomHorizontalFlip()
    bicubic = tv.InterpolationMode.BICUBIC
    return {
        "": [tv.Resize(64), tv.CenterCrop(64)],
        "resize: 256 size: 224": [tv.Resize(256), tv.CenterCrop(224)],
        "resize: [31, 90]": [tv.Resize((31, 90))],
        "resize: 20 size: [25, 33]": [tv.Resize(20), tv.CenterCrop((25, 33))],
        "size: 48 channels: 1": [tv.Grayscale(), tv.Resize(48), tv.CenterCrop(48)],
        "size: 99 interpolation: BICUBIC": [tv.Resize(99, bicubic), tv.CenterCrop(99)],
        "resize: 40 size: 32 random_crop {}": [tv.Resize(40), tv.RandomCrop(32)],
        "size: 32 random_crop { padding: 4 } flip: true": [
            tv.Resize(32),
            tv.RandomCrop(32, padding=4),
            flip,
        ],
        "size: 224 random_resized_crop {} flip: true": [tv.RandomResizedCrop(224), flip],
        "size: [20, 30] random_resized_crop { min_scale: 0.9 max_ratio: 1 }": [
            tv.RandomResizedCrop((20, 30), scale=(0.9, 1), ratio=(0.75, 1))
        ],
    }


def check(program: Path, root: Path, fields: str, steps: list[Transform]) -> bool:
    """Prints the largest difference, in levels of 255. Only float32's rounding may show."""
    folder = datasets.ImageFolder(root, loader=load)
    transform = tv.Compose(steps)
    expected = torch.stack(
        [apply_with_our_numbers(transform, image, i) for i, (image, _) in enumerate(folder)]
    )
    mean, deviation = MEAN[: expected.shape[1]], DEVIATION[: expected.shape[1]]
    expected = tv.Normalize(mean, deviation)(expected)
    config = f"test_fraction: 0 images {{ path: '{root}' {fields} "
    ours = dump(program, config + f"mean: {mean} deviation: {deviation} }}", "augmented")
    levels = (ours.inputs - expected).abs().flatten(1).amax(1) * max(deviation) * 255
    wrong = [Path(folder.samples[i][0]).name for i in torch.nonzero(levels > 0.001).flatten()]
    if ours.class_names != folder.classes or ours.targets.tolist() != folder.targets:
        wrong.append("the classes")
    print(f"{levels.max():.4f} levels in {len(folder)} files of {root.name}: {fields}", *wrong)
    return not wrong


def check_masks(program: Path, root: Path) -> bool:
    """Masks of each kind are resized as Pillow's nearest neighbour does, and give their values."""
    random = np.random.default_rng(2)
    expected = []
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    kinds = [("L", "png"), ("P", "png"), ("RGB", "png"), ("I;16", "png"), ("L", "tif")]
    for i, (mode, suffix) in enumerate([*kinds, ("P", "tif"), ("I;16", "tif"), ("RGB", "webp")]):
        mask = Image.fromarray(random.integers(4, size=(31 + 6 * i, 77 - 4 * i), dtype=np.uint8))
        mask.save(root / f"images/{i}.jpg")
        mask.convert(mode).save(root / f"masks/{i}.{suffix}", lossless=True)
        expected.append(np.asarray(mask.resize((23, 19), Image.Resampling.NEAREST)))
    ours = dump(program, f"test_fraction: 0 images {{ path: '{root}' size: [19, 23] }}")
    same = bool(np.array_equal(ours.targets.numpy(), np.stack(expected)))
    print(f"{len(expected)} masks: {'identical' if same else 'DIFFERENT'}")
    return same


def check_idx(program: Path, idx: Path, root: Path) -> bool:
    """Writes IDX files out as PNG folders, which must then give the same tensors."""
    from_idx = {
        split: dump(program, f"idx {{ path: '{idx}' }}", split) for split in ("train", "test")
    }
    for split, data in from_idx.items():
        for i, pixels in enumerate((data.inputs[:, 0] * 255).round().byte().numpy()):
            folder = root / split / str(data.targets[i].item())
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{i:07}.png")
    passed = True
    for split, data in from_idx.items():
        ours = dump(program, f"images {{ path: '{root}' }}", split)
        targets, order = data.targets.sort(stable=True)
        same = torch.equal(ours.inputs, data.inputs[order]) and torch.equal(ours.targets, targets)
        print(f"{len(order)} {split} images as PNG: {'identical' if same else 'DIFFERENT'}")
        passed &= same
    return passed


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--idx", type=Path, help="also check this folder, such as Fashion-MNIST")
    parser.add_argument("--png", type=Path, help="keep its PNG folders here")
    args = parser.parse_args()
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        same, mixed = Path(scratch) / "one_size", Path(scratch) / "mixed_sizes"
        write_every_kind(same, lambda: (53, 75))
        write_every_kind(
            mixed, lambda: (int(random.integers(9, 400)), int(random.integers(9, 400)))
        )
        results = [check(args.program, same, "", [])]
        results += [check(args.program, mixed, *case) for case in cases().items()]
        results.append(check_masks(args.program, Path(scratch) / "masked"))
        if args.idx:
            results.append(check_idx(args.program, args.idx, args.png or Path(scratch) / "png"))
    print(f"{sum(results)} of {len(results)} checks passed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
