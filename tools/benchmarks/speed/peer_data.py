"""Reads each row's data for the peers, from the files that Sconce reads."""

import gzip
from pathlib import Path

import numpy
import torch
from rows import DIGITS, Row, Sources


def read_idx(folder: Path, prefix: str, header_bytes: int) -> torch.Tensor:
    """The bytes of an IDX file, gzipped or not."""
    path = min(folder.glob(f"{prefix}*"))
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8, offset=header_bytes)


def write_images(sources: Sources) -> None:
    """Random pixels and labels, which cost what real ones do."""
    random = numpy.random.default_rng(1)
    pixels = random.integers(0, 256, (2048, 3, 64, 64), dtype=numpy.uint8)
    numpy.savez(sources.images, input=pixels, target=random.integers(0, 10, len(pixels)))


def load(row: Row, sources: Sources) -> tuple[torch.Tensor, torch.Tensor]:
    """The inputs and the targets. Pixels that are stored as bytes stay bytes."""
    if row.data == "digits":
        table = torch.from_numpy(numpy.loadtxt(DIGITS, delimiter=",", dtype=numpy.int64))
        return table[:, :-1] / 16, table[:, -1].contiguous()
    if row.data == "fashion":
        images = read_idx(sources.fashion, "train-images", 16).view(-1, 1, 28, 28)
        return images, read_idx(sources.fashion, "train-labels", 8).long()
    if row.data == "images":
        arrays = numpy.load(sources.images)
        return torch.from_numpy(arrays["input"]), torch.from_numpy(arrays["target"])
    characters = numpy.frombuffer(sources.text.read_text("utf-8").encode("utf-32-le"), "<u4")
    tokens = torch.from_numpy(numpy.unique(characters).searchsorted(characters))
    end = (len(tokens) - 1) // row.context * row.context
    return tokens[:end].view(-1, row.context), tokens[1 : end + 1].view(-1, row.context)


def scaled(inputs: torch.Tensor) -> torch.Tensor:
    """What the model takes."""
    return inputs / 255 if inputs.dtype == torch.uint8 else inputs


def class_count(targets: torch.Tensor) -> int:
    return int(targets.max()) + 1
