"""Runs the archive's programs, and reads what they write."""

import json
import os
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 420


class CheckFailed(Exception):
    pass


class CheckSkipped(Exception):
    pass


@dataclass(frozen=True)
class Run:
    folder: Path

    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "summary.json").read_text()))

    def weights(self) -> list[float]:
        """All of them, in the order of their names."""
        content = (self.folder / "model.safetensors").read_bytes()
        start = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(content[8:start])
        values: list[float] = []
        for name in sorted(header.keys() - {"__metadata__"}):
            begin, end = header[name]["data_offsets"]
            code = {"F32": "<f", "F64": "<d"}[header[name]["dtype"]]
            values += (v for (v,) in struct.iter_unpack(code, content[start + begin : start + end]))
        return values


@dataclass(frozen=True)
class Programs:
    scratch: Path

    def run(self, program: str, *arguments: str, **variables: str) -> str:
        """Returns the standard output. A failure carries the end of what was printed."""
        # The launchers take the LibTorch of the first python3 that they find.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        try:
            done = subprocess.run(
                [ROOT / "bin" / program, *arguments],
                cwd=self.scratch,
                env=os.environ | {"PATH": path} | variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CheckFailed(f"no end after {TIMEOUT_SECONDS} s") from error
        if done.returncode != 0:
            raise CheckFailed(
                f"status {done.returncode}: {done.stderr[-1500:]} {done.stdout[-12000:]}"
            )
        return done.stdout

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def fit(self, *arguments: str, resume: Run | None = None, **variables: str) -> Run:
        """Without a --config, it trains the built-in digits."""
        run = resume or Run(self.new_folder())
        self.run(
            "train", f"--run_dir={run.folder}", "trainer.accelerator=gpu", *arguments, **variables
        )
        return run
