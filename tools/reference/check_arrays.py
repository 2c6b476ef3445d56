#!/usr/bin/env python3
"""Checks Sconce's arrays and token files against NumPy and safetensors.

    ./bazelw build //tools/reference:dump_data
    python tools/reference/check_arrays.py bazel-bin/tools/reference/dump_data

Python writes each type in each layout and format, and Sconce must read the same values. Needs
numpy, torch and safetensors.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from dumped_data import Dump, dump, make_parser

Results = Iterator[tuple[str, bool]]

TYPES = ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
RANDOM = np.random.default_rng(0)


def values(kind: str, shape: tuple[int, ...]) -> np.ndarray:
    if kind[0] in "iu":
        limits = np.iinfo(kind)
        return RANDOM.integers(limits.min, limits.max, shape, kind, endpoint=True)
    return (RANDOM.random(shape) < 0.5 if kind == "b1" else RANDOM.normal(size=shape)).astype(kind)


def same(ours: torch.Tensor, expected: np.ndarray) -> bool:
    return bool(np.array_equal(ours.double().numpy(), expected.astype("f8")))


class Checker:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def read(self, name: str, fields: str = "divisor: 1", kind: str = "arrays") -> Dump:
        path = self.folder / name
        return dump(self.program, f"test_fraction: 0 {kind} {{ path: '{path}' {fields} }}")

    def npy_and_npz(self) -> Results:
        """Each type meets each layout; the formats and the header's versions take turns."""
        fields = "divisor: 1 task: REGRESSION"
        layouts = itertools.product(TYPES, "<>", "CF")
        for i, (kind, byte_order, order) in enumerate(layouts):
            x = values(kind, (5, 3, 4)).astype(byte_order + kind, order=order)
            y = values(kind, (5, 2)).astype(byte_order + kind, order=order)
            if i % 3 == 0:
                for name, array in (("x.npy", x), ("y.npy", y)):
                    with (self.folder / name).open("wb") as file:
                        np.lib.format.write_array(file, array, (1 + i // 3 % 3, 0))
                ours = self.read("x.npy", f"{fields} target_path: '{self.folder}/y.npy'")
            else:
                (np.savez if i % 3 == 1 else np.savez_compressed)(self.folder / "xy.npz", x, y)
                ours = self.read("xy.npz", fields)
            yield f"{byte_order}{kind} {order}", same(ours.inputs, x) and same(ours.targets, y)

    def safetensors(self) -> Results:
        tensors = [torch.from_numpy(values(kind, (5, 3))) for kind in TYPES]
        for x in [*tensors, tensors[-1].bfloat16()]:
            safetensors.torch.save_file({"x": x, "y": torch.rand(5)}, self.folder / "xy")
            yield f"safetensors {x.dtype}", same(self.read("xy").inputs, x.double().numpy())

    def classes(self) -> Results:
        for y in (
            np.array(["ñu", "ox", "犬", "ox"]),
            np.array([b"b", b"aa"]),
            np.array([10, 9, -3]),
        ):
            np.savez(self.folder / "xy.npz", x=values("f4", (len(y), 2)), y=y)
            ours = self.read("xy.npz")
            names, places = np.unique(y, return_inverse=True)
            named = ours.class_names == names.astype(str).tolist()
            yield f"classes {y.dtype}", named and same(ours.targets, places)

    def labels(self) -> Results:
        x, classes = values("f4", (9, 1, 4, 5)), np.arange(9) % 3
        for kind in ("b1", "u1", "i8", "f4"):
            labels, masks = values("b1", (9, 6)), values("b1", (9, 4, 5))
            for name, y, expected in (
                ("one-hot", np.eye(3)[classes], classes),
                ("multi-label", labels, labels),
                ("masks", masks, masks),
            ):
                np.savez(self.folder / "xy.npz", x=x, y=y.astype(kind))
                ours = self.read("xy.npz")
                yield f"{name} {kind}", bool(ours.class_names) and same(ours.targets, expected)

    def standardize(self) -> Results:
        x = values("f8", (20000, 3)) * [1, 1e-3, 1e4] + [0, 1e5, -7]
        np.savez(self.folder / "xy.npz", x=x, y=x)
        ours = self.read("xy.npz", "standardize: true").inputs.numpy()
        yield "standardize", bool(np.allclose(ours, (x - x.mean(0)) / x.std(0), atol=1e-5))

    def tokens(self) -> Results:
        ids = RANDOM.integers(60000, size=101)
        np.save(self.folder / "NPY.npy", ids)
        for name in ("UINT16", "UINT32"):
            ids.astype(name.lower()).tofile(self.folder / name)
        for name in ("NPY.npy", "UINT16", "UINT32"):
            ours = self.read(name, f"context: 10 type: {Path(name).stem}", "tokens")
            inputs, targets = ours.inputs.flatten(), ours.targets.flatten()
            yield f"tokens {name}", same(inputs, ids[:-1]) and same(targets, ids[1:])


def main() -> int:
    args = make_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(args.program, Path(scratch))
        results = [
            *checker.npy_and_npz(),
            *checker.safetensors(),
            *checker.classes(),
            *checker.labels(),
            *checker.standardize(),
            *checker.tokens(),
        ]
    failed = [name for name, passed in results if not passed]
    print(f"{len(results) - len(failed)} of {len(results)} checks passed", *failed, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
