"""What the checks of data sets share."""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import safetensors
import torch


@dataclass
class Dump:
    inputs: torch.Tensor
    targets: torch.Tensor
    class_names: list[str]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="the dump_data program")
    return parser


def dump(program: Path, config: str, split: str = "train") -> Dump:
    """Runs dump_data. Raises ValueError with its message if it refuses."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "dump.safetensors"
        result = subprocess.run(
            [program, config, split, output], capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            raise ValueError(result.stderr.strip())
        with safetensors.safe_open(output, "pt") as file:
            names = file.metadata()["class_names"].splitlines()
            return Dump(file.get_tensor("input").clone(), file.get_tensor("target").clone(), names)
