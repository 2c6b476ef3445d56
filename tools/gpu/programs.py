"""Runs the built programs, and reads what they write."""

import json
import os
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 3600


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
    on_gpu: bool
    scratch: Path
    # "train", "smoke" and "tests".
    paths: dict[str, Path]

    def run(self, command: Sequence[str | Path], **variables: str) -> str:
        """Returns the standard output. A failure carries the end of what was printed."""
        try:
            done = subprocess.run(
                command,
                cwd=self.scratch,
                env=os.environ | variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CheckFailed(f"no end after {TIMEOUT_SECONDS} s") from error
        if done.returncode != 0:
            raise CheckFailed(f"status {done.returncode}: {(done.stdout + done.stderr)[-1500:]}")
        return done.stdout

    def fit(self, *arguments: str, resume: Run | None = None, **variables: str) -> Run:
        """Without a --config, it trains the built-in digits."""
        run = resume or Run(Path(tempfile.mkdtemp(dir=self.scratch)))
        accelerator = f"trainer.accelerator={'gpu' if self.on_gpu else 'cpu'}"
        command = [str(self.paths["train"]), f"--run_dir={run.folder}", accelerator, *arguments]
        self.run(command, **variables)
        return run
