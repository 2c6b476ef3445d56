#!/usr/bin/env python3
"""Writes the fixtures with which `bazel test` compares Sconce with Python's libraries.

    python tools/reference/write_fixtures.py [zoo] [weights] [data]

Each word replaces one testdata folder, and without any it replaces all three. Every value comes
from a seed. Needs torch, torchvision, torchaudio, transformers, lightning, safetensors, numpy and
pillow.
"""

import argparse
import copy
import importlib.metadata
import itertools
import logging
import shutil
import tempfile
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import check_arrays
import check_formats
import check_images
import check_transformers
import check_vision
import numpy as np
import tiny_models
import torch
import transformer_cases
import transformers
from safetensors.torch import save_file
from transformer_cases import Task

Tensors = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]

WEIGHTS_FILES = {
    "zip_2_types": "types.pt",
    "legacy_2_types": "types_legacy.pt",
    "zip_2_views": "views.pt",
    "legacy_4_views": "views_legacy.pt",
    "zip_5_wrapped": "with_optimizer.pt",
    "lightning_weights_only_False": "lightning.ckpt",
    "safetensors": "types.safetensors",
    "sharded_safetensors": "sharded",
    "scripted_attributes": "scripted.pt",
    "traced_attributes": "traced.pt",
    "frozen": "refused/frozen.pt",
    "packed_linear": "refused/quantized.pt",
}
IMAGE_FILES = """
    jpeg/CMYK_0_False.JPG jpeg/L_0_False.JPG jpeg/RGB_1_True.JPG jpeg/turned2.jpg jpeg/turned5.jpg
    jpeg/turned6.jpg png/LA.png png/grey16.png png/rgba16.png png/transparent.png png/two_bits.png
    png/turned4.png png/turned7.png png/turned8.png other/RGBA_True.webp other/RGBA_False.webp
    other/turned.webp other/RGBA_tiff_lzw.tif other/fax.tiff other/grey16.tif other/jpeg.tif
    other/turned_palette.tif"""


def save(tensors: Tensors, path: Path, **metadata: object) -> None:
    copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, path, {key: str(value) for key, value in metadata.items()})


def shrunk(model: Any) -> Any:
    """Returns a copy in bfloat16, which halves its file, and gives `model` the same values."""
    small = copy.deepcopy(model).bfloat16()
    model.load_state_dict(small.state_dict())
    return small


def summaries(tensors: Tensors) -> Any:
    """For each tensor, in the order of the names: its norm, and a sum with scrambled weights."""
    rows = []
    for name in sorted(tensors):
        values = tensors[name].double().flatten()
        weights = torch.arange(1, len(values) + 1).double().square().sin()
        rows.append(torch.stack([values.norm(), values @ weights]))
    return torch.stack(rows).float()


def steady_batch(
    model: Any, draw: Callable[[], Tensors], backward: Callable[[Any, Tensors], object]
) -> Tensors:
    """Draws until no gradient jumps when the weights are nudged.

    At a ReLU's kink, or a near tie in a pooling or a router, a processor's rounding would decide.
    """

    def nudged_gradients(batch: Tensors) -> Any:
        other = copy.deepcopy(model)
        for parameter in other.parameters():
            parameter.data *= 1 + 5e-6 * torch.randn_like(parameter)
            parameter.grad = None
        # It may seed the generator, and every nudge would then be the same.
        with torch.random.fork_rng(devices=[]):
            backward(other, batch)
        return summaries({name: parameter.grad for name, parameter in other.named_parameters()})

    for _ in range(20):
        batch = draw()
        first, *others = (nudged_gradients(batch) for _ in range(12))
        allowed = 2e-3 * first[:, :1] + 1e-5 * first[:, 0].max()
        if all(((other - first).abs() < allowed).all() for other in others):
            return batch
    raise RuntimeError(f"the gradients of {type(model).__name__} jump in every batch")


def transformer_batch(case: transformer_cases.Case, config: Any, padded: bool) -> Tensors:
    batch = check_transformers.make_batch(case, config, padded)
    return batch if padded else {name: tensor[:2] for name, tensor in batch.items()}


def write_transformer(case: transformer_cases.Case, folder: Path, scratch: Path) -> None:
    model = case.reference().eval()
    with torch.no_grad():
        # With the usual small weights, attention is nearly even and positions hardly matter.
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.25)
    shrunk(model).save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    expected: Tensors = {}
    for run in ["plain"] if case.task == Task.IMAGES else ["plain", "padded"]:
        batch = steady_batch(
            model,
            partial(transformer_batch, case, model.config, padded=run == "padded"),
            lambda other, batch: check_transformers.run_reference(case, other, batch)[1].backward(),
        )
        model.zero_grad()
        logits, loss = check_transformers.run_reference(case, model, batch)
        loss.backward()
        if case.task == Task.NEXT_TOKENS and run == "padded":
            # Padding on the left sees no token at all, so its logits mean nothing.
            logits = logits.masked_fill(batch["attention_mask"][..., None] == 0, torch.nan)
        gradients = check_transformers.published_gradients(model, scratch / run)
        results = {"logits": logits, "loss": loss, "gradients": summaries(gradients)}
        results |= {f"batch/{name}": tensor for name, tensor in batch.items()}
        expected |= {f"{run}/{name}": tensor for name, tensor in results.items()}
    names = " ".join(sorted(gradients))
    save(expected, folder / "expected.safetensors", config=case.config, gradients=names)


def write_tiny_model(case: tiny_models.Case, folder: Path) -> None:
    model = check_vision.random_reference(case)
    backward = partial(check_vision.results_in_python, criterion=case.criterion)
    folder.mkdir()
    save(shrunk(model).state_dict(), folder / "model.safetensors")
    # Only a model with running statistics computes anything else in training.
    buffers = dict(model.named_buffers())
    expected: Tensors = {}
    for run in ["plain", "training"] if buffers else ["plain"]:
        batch = steady_batch(model.train(run == "training"), case.batch, backward)
        found = backward(model, batch)
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        results = {"logits": found["outputs/logits"], "loss": found["loss"]}
        results["gradients"] = summaries(gradients)
        if model.training:
            results["buffers"] = summaries(buffers)
        results |= {f"batch/{name}": tensor for name, tensor in batch.items()}
        expected |= {f"{run}/{name}": tensor for name, tensor in results.items()}
    save(
        expected,
        folder / "expected.safetensors",
        config=case,
        num_classes=case.num_classes,
        vocabulary_size=case.vocabulary_size,
        gradients=" ".join(sorted(gradients)),
        buffers=" ".join(sorted(buffers)),
    )


def write_zoo(folder: Path, scratch: Path) -> None:
    """Each folder holds a tiny model with random weights, and `expected.safetensors`. That has
    the zoo's config in its metadata and, for one or two batches, Python's logits, its loss, and two
    numbers for each gradient and running statistic. Logits that mean nothing are NaN. The MLP,
    CNN, LSTM, U-Net and DLRM are written with torch.nn in `tiny_models.py`; the other models are
    the libraries' own."""
    for case in transformer_cases.random_cases(width=16):
        torch.manual_seed(0)
        write_transformer(case, folder / case.name, scratch)
    for name, tiny in tiny_models.cases().items():
        torch.manual_seed(0)
        write_tiny_model(tiny, folder / name)


def listing(file: str, tensors: Mapping[str, Any]) -> Iterator[str]:
    """The lines that checkpoint/testing/expected_tensors.h reads."""
    for name, tensor in tensors.items():
        escaped = repr(name.encode())[2:-1]
        dtype = str(tensor.dtype).removeprefix("torch.")
        shape = ",".join(map(str, tensor.shape))
        values = bytes(check_formats.bits(tensor).tolist()).hex()
        yield "\t".join([file, escaped, dtype, shape, values]) + "\n"


def drop_debug_records(path: Path) -> None:
    """A TorchScript archive quotes its Python source with absolute paths, and loads without it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        records = [(entry, archive.read(entry)) for entry in archive.infolist()]
    kept = [record for record in records if not record[0].filename.endswith(".debug_pkl")]
    if len(kept) < len(records):
        with zipfile.ZipFile(path, "w") as archive:
            for entry, content in kept:
                archive.writestr(entry, content)


def write_weights(folder: Path, scratch: Path) -> None:
    """These are files of weights, and `expected.tsv` lists the tensors that Python put in each.
    Those in `refused/` are TorchScript modules whose weights cannot be read."""
    torch.manual_seed(0)
    (folder / "refused").mkdir()
    lines: list[str] = []
    for case in itertools.chain(
        check_formats.torch_save_cases(scratch),
        check_formats.safetensors_cases(),
        # Its checkpoint callback would store an absolute path.
        check_formats.lightning_cases(Path("logs"), enable_checkpointing=False),
        check_formats.torchscript_cases(),
    ):
        if file := WEIGHTS_FILES.get(case.name):
            case.write(folder / file)
            drop_debug_records(folder / file)
            lines += listing(file, case.tensors)
    (folder / "expected.tsv").write_text("".join(lines))


def write_arrays(folder: Path) -> Iterator[str]:
    def expected(file: str, arrays: Mapping[str, Any]) -> Iterator[str]:
        native = {name: a.astype(a.dtype.newbyteorder("<")) for name, a in arrays.items()}
        return listing(file, {name: torch.from_numpy(a) for name, a in native.items()})

    arrays = {
        f"{kind}_{endian}_{order}": check_arrays.values(kind, (2, 3, 4)).astype(mark + kind, order)
        for kind in check_arrays.TYPES
        for endian, mark in [("little", "<"), ("big", ">")]
        for order in "CF"
    }
    few = {name: arrays[name] for name in ["f4_little_C", "i2_big_F", "f8_little_F"]}
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "compressed.npz", **few)
    yield from expected("stored.npz", arrays)
    yield from expected("compressed.npz", few)
    for version, array in enumerate(few.values(), 1):
        with (folder / f"version_{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        yield from expected(f"version_{version}.npy", {"": array})


def write_images(folder: Path, scratch: Path) -> Iterator[str]:
    # Neither side is a whole number of a JPEG's blocks.
    check_images.write_every_kind(scratch, lambda: (11, 18))
    for source in IMAGE_FILES.split():
        path = Path(shutil.copy(scratch / source, folder))
        pixels = torch.tensor(np.asarray(check_images.load(str(path))))
        yield from listing(path.name, {"": pixels.permute(2, 0, 1)})


def write_data(folder: Path, scratch: Path) -> None:
    """NumPy wrote the arrays. Pillow wrote the images, but for the interlaced `rgba16.png`, which
    it can only read. Each `expected.tsv` lists NumPy's values, or the pixels that Pillow decodes:
    upright, over white, and with the upper 8 of 16 bits."""
    for name, lines in [
        ("arrays", write_arrays(folder / "arrays")),
        ("images", write_images(folder / "images", scratch)),
    ]:
        (folder / name).mkdir()
        (folder / name / "expected.tsv").write_text("".join(lines))


# The package, the writer, whose docstring goes into the README, and the libraries that it uses.
PARTS = {
    "zoo": ("modules/zoo", write_zoo, "torch torchvision torchaudio transformers safetensors"),
    "weights": ("checkpoint", write_weights, "torch lightning safetensors huggingface_hub"),
    "data": ("trainer/data", write_data, "numpy pillow"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for part in parts:
        package, write, libraries = PARTS[part]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "testdata"
            folder.mkdir()
            write(folder, Path(scratch))
            versions = [f"{name} {importlib.metadata.version(name)}" for name in libraries.split()]
            paragraphs = [
                "# Fixtures from Python",
                f"`python tools/reference/write_fixtures.py {part}` wrote this folder from seeds, "
                f"with {', '.join(versions)}.",
                " ".join(str(write.__doc__).split()),
            ]
            text = "\n\n".join(textwrap.fill(paragraph, 120) for paragraph in paragraphs)
            (folder / "README.md").write_text(text + "\n")
            target = ROOT / package / "tests/testdata"
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(folder, target)


if __name__ == "__main__":
    main()
