#!/usr/bin/env python3
"""Checks Sconce's tensor files against the real PyTorch, Lightning and safetensors.

    ./bazelw build //tools:checkpoint
    python tools/reference/check_formats.py bazel-bin/tools/checkpoint

Python writes a file, `checkpoint convert` reads it and writes both of our formats, and Python
reads those and compares every bit. Needs torch, lightning, safetensors, numpy and huggingface_hub.
"""

import argparse
import collections
import enum
import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
import lightning
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import nn

# Recent versions no longer export these from torch.jit.
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._trace import trace

Tensors = Mapping[str, torch.Tensor]

PUBLISHED = ["timm/resnet18.a1_in1k", "distilbert/distilgpt2"]
TYPES = """float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool uint16 uint32 uint64
    complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
    float4_e2m1fn_x2"""
NOT_IN_SAFETENSORS = {torch.complex128}


@dataclass
class Case:
    """Writes a file at the given path, which must read as `tensors` or be refused for `error`."""

    name: str
    write: Callable[[Path], object]
    tensors: Tensors = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    error: str = ""


class Subclass(torch.Tensor):
    pass


class RunsCode:
    """Unpickling it would make a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, (str(self.folder),)


class Classifier(lightning.LightningModule):
    def __init__(self, rate: float, classes: Any, settings: argparse.Namespace) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.net = small_model()

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.net(batch).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=self.hparams.rate)


class Mode(enum.Enum):
    FAST = 1


class Holder:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor


class Scriptable(nn.Module):
    """It has a tie, a shared and an empty submodule, a None, and attributes that are no weights."""

    def __init__(self) -> None:
        super().__init__()
        self.model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.ReLU())
        self.head = nn.Linear(3, 3)
        self.head.weight = self.model[0].weight
        self.again = self.head
        self.scales = nn.ParameterList([nn.Parameter(torch.randn(1))])
        self.register_buffer("counts", torch.tensor([3, 4], dtype=torch.uint16))
        self.plain = torch.randn(3)
        self.others = ([torch.randn(1)], {"rate": 0.5}, "text", torch.device("cpu"), 1j)
        self.holder = Holder(torch.randn(1))
        self.mode = Mode.FAST

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.again(self.head(self.model(batch))) + self.plain


def small_model() -> nn.Module:
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def every_type() -> Tensors:
    tensors = {}
    for name in TYPES.split():
        dtype = getattr(torch, name)
        noise = torch.randint(2 if name == "bool" else 256, (3, 32), dtype=torch.uint8)
        tensors[name] = noise.view(dtype)
    return tensors | {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), 'ü\n"': noise + 1}


def views() -> Tensors:
    base = torch.randn(6, 8)
    return {
        "base": base,
        "tied": base,
        "transposed": base.t(),
        "offset": base[2:5, 1:7:2],
        "expanded": base[0].expand(5, 8),
        "channels_last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "conjugated": torch.randn(4, dtype=torch.complex64).conj(),
        "negated": torch.randn(4, dtype=torch.complex64).conj().imag,
        "parameter": nn.Parameter(torch.randn(3).half()),
        "subclass": torch.randn(3).bfloat16().as_subclass(Subclass),
        "subclass_parameter": nn.Parameter(torch.randn(3).as_subclass(Subclass)),
    }


def save_as_gpu(content: object, path: Path, **options: Any) -> None:
    """A file saved from a GPU differs only in its storages' location, so none is needed."""
    with mock.patch.object(torch.serialization, "location_tag", return_value="cuda:1"):
        torch.save(content, path, **options)
    assert b"cuda:1" in path.read_bytes()


def save_without_crcs(content: object, path: Path) -> None:
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(content, path)
    finally:
        torch.serialization.set_crc32_options(True)


def save_deflated(content: object, path: Path) -> None:
    torch.save(content, path.with_suffix(".stored"))
    with (
        zipfile.ZipFile(path.with_suffix(".stored")) as stored,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))


def save_damaged(content: object, damage: Callable[[bytes], bytes], path: Path) -> None:
    torch.save(content, path)
    path.write_bytes(damage(path.read_bytes()))


def save_shards(tensors: Tensors, safe: bool, folder: Path) -> None:
    folder.mkdir()
    huggingface_hub.save_torch_state_dict(
        dict(tensors), folder, max_shard_size=60, safe_serialization=safe
    )
    index = json.loads(next(folder.glob("*.index.json")).read_text())
    assert len(set(index["weight_map"].values())) > 1


def torch_save_cases(scratch: Path) -> Iterator[Case]:
    model = small_model()
    model.register_buffer("unsaved", torch.ones(2), persistent=False)
    weights = model.state_dict()
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    cycle: list[Any] = []
    cycle.append(cycle)
    shared: list[Any] = [1]
    for _ in range(80):
        shared = [shared, shared]
    junk = {
        "numpy": [np.arange(50_000.0), np.float32(1), np.random.default_rng(0)],
        "plain": [None, 1.5, 2**80, b"x", bytearray(3), {1}, frozenset({2}), range(3), 1j],
        "object": argparse.Namespace(hidden=torch.ones(3)),
        "code": RunsCode(scratch / "code_ran"),
        "cycle": cycle,
        "shared": shared,
    }
    one = torch.randn(2)
    contents: dict[str, tuple[object, Tensors]] = {
        "state_dict": (weights, weights),
        "types": (types := every_type(), types),
        "views": (viewed := views(), viewed),
        "data_parallel": (nn.DataParallel(model).state_dict(), weights),
        "compiled": (torch.compile(nn.DataParallel(model)).state_dict(), weights),
        "compiled_child": (
            nn.ModuleDict({"a": torch.compile(model)}).state_dict(),
            nn.ModuleDict({"a": model}).state_dict(),
        ),
        "wrapped": ({"optimizer": optimizer.state_dict(), "model_state_dict": weights}, weights),
        "nested": (
            {"a": collections.defaultdict(int, b=one), "c": [0, one], 7: one},
            {"a.b": one, "c.1": one, "7": one},
        ),
        "junk": ({**junk, "w": one}, {"w": one}),
        "module": (model, weights),
        "bare_tensor": (one, {"tensor": one}),
    }
    for container in ["zip", "legacy"]:
        for protocol in range(2, 6):
            options: dict[str, Any] = {
                "_use_new_zipfile_serialization": container == "zip",
                "pickle_protocol": protocol,
            }
            form = f"{container}_{protocol}"
            for name, (content, tensors) in contents.items():
                yield Case(f"{form}_{name}", partial(torch.save, content, **options), tensors)
            yield Case(f"{form}_gpu", partial(save_as_gpu, weights, **options), weights)
    yield Case("no_crcs", partial(save_without_crcs, weights), weights)
    yield Case("deflated", partial(save_deflated, weights), weights)
    yield Case("sharded_bin", partial(save_shards, weights, False), weights)


def torchscript_cases() -> Iterator[Case]:
    batch = torch.randn(2, 3)
    for name, model in {
        "attributes": Scriptable(),
        "norm": small_model().eval(),
        "lstm": nn.LSTM(3, 2),
        "attention": nn.TransformerEncoderLayer(3, 1, 4).eval(),
    }.items():
        yield Case(f"scripted_{name}", script(model).save, model.state_dict())
        yield Case(
            f"traced_{name}", trace(model, batch, check_trace=False).save, model.state_dict()
        )

    linear = nn.Sequential(nn.Linear(3, 2)).eval()
    yield Case("frozen", freeze(script(linear)).save, error="is a frozen")
    yield Case("partly_frozen", freeze(script(linear), ["0.bias"]).save, error="is a frozen")
    for name, model in {"linear": linear, "lstm": nn.Sequential(nn.LSTM(3, 2))}.items():
        quantized = trace(torch.ao.quantization.quantize_dynamic(model), batch[None])
        yield Case(f"packed_{name}", quantized.save, error="it is quantized")
    convolution = nn.Sequential(torch.ao.nn.quantized.Conv1d(1, 1, 1))
    yield Case("packed_convolution", script(convolution).save, error="it is quantized")


def safetensors_cases() -> Iterator[Case]:
    types = {k: v for k, v in every_type().items() if v.dtype not in NOT_IN_SAFETENSORS}
    metadata = {"epoch": "3", "step": "70", "note": 'a "b"\n'}
    save = partial(safetensors.torch.save_file, types, metadata=metadata)
    yield Case("safetensors", save, types, metadata)
    weights = small_model().state_dict()
    yield Case("sharded_safetensors", partial(save_shards, weights, True), weights)


def lightning_cases(scratch: Path, **options: Any) -> Iterator[Case]:
    module = Classifier(0.01, np.arange(2), argparse.Namespace(folder=scratch))
    trainer = lightning.Trainer(
        max_epochs=2,
        accelerator="cpu",
        default_root_dir=scratch,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    trainer.fit(module, torch.utils.data.DataLoader(torch.randn(12, 3), batch_size=4))
    for weights_only in [False, True]:
        save = partial(trainer.save_checkpoint, weights_only=weights_only)
        metadata = {"epoch": "2", "step": "6"}
        yield Case(f"lightning_weights_only_{weights_only}", save, module.state_dict(), metadata)


def refused_cases() -> Iterator[Case]:
    ones = {"w": torch.ones(64)}
    altered = partial(save_damaged, ones, lambda data: data.replace(b"\0\0\x80?", b"\1\0\x80?", 1))
    yield Case("altered", altered, error="CRC")
    yield Case("truncated", partial(save_damaged, ones, lambda data: data[:-40]), error="truncated")
    for error, tensor in {
        "sparse": torch.eye(3).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8),
        "meta": torch.ones(3, device="meta"),
        "limit": torch.ones(1).expand(2**20, 2**20),
    }.items():
        yield Case(f"refused_{error[:3]}", partial(torch.save, {"w": tensor}), error=error)


def published_cases(skipped: list[str]) -> Iterator[Case]:
    for repository in PUBLISHED:
        name = repository.split("/")[1]
        source = Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
        tensors = safetensors.torch.load_file(source)
        yield Case(f"{name}_folder", partial(Path.symlink_to, target=source.parent), tensors)
        yield Case(f"{name}_saved_again", partial(torch.save, tensors), tensors)
        try:
            source = Path(huggingface_hub.hf_hub_download(repository, "pytorch_model.bin"))
        except OSError as error:
            skipped.append(f"{repository}/pytorch_model.bin: {type(error).__name__}")
            continue
        tensors = torch.load(source, weights_only=True)
        yield Case(f"{name}_bin", partial(Path.symlink_to, target=source), tensors)


def large_cases() -> Iterator[Case]:
    """Both need the zip64 extension."""
    many = {str(i): torch.tensor(i) for i in range(70_000)}
    yield Case("many_tensors", partial(torch.save, many), many)
    large = {"large": torch.arange(2**29 + 1), "after": torch.ones(3)}
    yield Case("over_4_gib", partial(torch.save, large), large)


def bits(tensor: torch.Tensor) -> torch.Tensor:
    plain = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()
    return plain.contiguous().reshape(-1).view(torch.uint8)


def expect_equal(found: Tensors, expected: Tensors) -> None:
    assert set(found) == set(expected), f"the names differ in {set(found) ^ set(expected)}"
    for name, tensor in expected.items():
        assert found[name].dtype == tensor.dtype, f"{name} is {found[name].dtype}"
        assert found[name].shape == tensor.shape, f"{name} has the shape {found[name].shape}"
        assert torch.equal(bits(found[name]), bits(tensor)), f"{name} has other values"


def check(binary: Path, case: Case, folder: Path) -> None:
    def run(*arguments: str | Path, status: int = 0) -> str:
        done = subprocess.run([binary, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == status, f"{arguments[0]} gave {done.returncode}: {done.stderr}"
        return done.stderr

    # It has no extension, since the content must tell the format.
    source = folder / "source"
    case.write(source)
    if case.error:
        message = run("verify", source, status=2)
        assert str(source) in message and case.error in message, message
        return

    pt = folder / "ours.pt"
    run("convert", source, pt)
    for mmap in [False, True]:
        loaded = torch.load(pt, weights_only=True, mmap=mmap)
        expect_equal(loaded, case.tensors)
    assert case.metadata.items() <= loaded.sconce_metadata.items(), loaded.sconce_metadata
    if "tied" in loaded:
        assert loaded["tied"].data_ptr() == loaded["base"].data_ptr(), "the tie was lost"
    with zipfile.ZipFile(pt) as archive:
        assert archive.testzip() is None, "a CRC is wrong"

    safe = folder / "ours.safetensors"
    if any(tensor.dtype in NOT_IN_SAFETENSORS for tensor in case.tensors.values()):
        assert "cannot hold" in run("convert", pt, safe, status=2)
        return
    run("convert", pt, safe)
    expect_equal(safetensors.torch.load_file(safe), case.tensors)
    with safetensors.safe_open(safe, "pt") as opened:
        assert {**case.metadata, "format": "pt"}.items() <= opened.metadata().items()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path, help="the `checkpoint` program")
    parser.add_argument("--offline", action="store_true", help="leave out the published models")
    parser.add_argument("--large", action="store_true", help="add files of over 4 GiB")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)

    skipped: list[str] = []
    passed = failed = 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        groups = [
            torch_save_cases(scratch),
            torchscript_cases(),
            safetensors_cases(),
            lightning_cases(scratch),
            refused_cases(),
        ]
        if not arguments.offline:
            groups.append(published_cases(skipped))
        if arguments.large:
            groups.append(large_cases())
        for case in (case for group in groups for case in group):
            try:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    check(arguments.binary.resolve(), case, Path(folder))
                assert not (scratch / "code_ran").exists(), "a pickle's code was run"
                passed += 1
            except AssertionError as error:
                print(f"FAILED {case.name}: {error}")
                failed += 1
    for note in skipped:
        print(f"could not download {note}")
    print(f"{passed} passed, {failed} failed, {len(skipped)} not downloaded")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
