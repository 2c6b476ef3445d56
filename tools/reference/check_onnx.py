#!/usr/bin/env python3
"""Exports the zoo and any archives to ONNX, and checks ONNX Runtime's results at other sizes.

    ./bazelw build //tools/reference:export_onnx
    python tools/reference/check_onnx.py bazel-bin/tools/reference/export_onnx [NET.pt2...]

The archives may be those that check_exported.py keeps. It needs onnxruntime and safetensors.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

TOLERANCE = 1e-4


def check(program: Path, name: str, stem: Path) -> tuple[str, str]:
    run = subprocess.run([program, name, stem], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        return "refused" if run.returncode == 1 else "FAILED", run.stderr
    tensors = load_file(f"{stem}.safetensors")
    session = onnxruntime.InferenceSession(f"{stem}.onnx")
    inputs = {port.name: tensors[f"inputs/{port.name}"] for port in session.get_inputs()}
    worst = 0.0
    for port, actual in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        expected = tensors[f"outputs/{port.name}"].astype(float)
        if actual.shape != expected.shape:
            return "FAILED", f"{port.name} is {actual.shape}, and not {expected.shape}"
        gap = np.nan_to_num(np.abs(actual - expected), nan=np.inf).max(initial=0)
        worst = max(worst, gap / (np.abs(expected).max(initial=0) or 1))
    detail = f"{worst:.1e} at {session.get_inputs()[0].shape}"
    return "passed" if worst <= TOLERANCE else "FAILED", detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("names", nargs="*", help="archives or entries; unset, the whole zoo")
    flags = parser.parse_args()
    names = flags.names or subprocess.check_output([flags.program], text=True).split()
    onnxruntime.set_default_logger_severity(4)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in names if not name.endswith(".eval.pt2")):
            try:
                verdict, detail = check(flags.program, name, Path(folder) / "net")
            except Exception as error:  # ONNX Runtime has a class for each of its errors.
                verdict, detail = "FAILED", str(error)
            counts[verdict] += 1
            print(f"{Path(name).stem}: {verdict}: {' '.join(detail.split())[:400]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
