#!/usr/bin/env python3
"""Usage: check_exported_training.py TRAIN [FASHION]

Trains timm's MobileNetV3 on Fashion-MNIST, exported and in PyTorch, with one recipe. The test
accuracies must be within 0.01, and a run that is killed and resumed must end bit-identical.
"""

import gzip
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

BATCH = 100
EPOCHS = 2
LR = 0.003


def read_idx(folder: Path, prefix: str) -> tuple[Tensor, Tensor]:
    def values(name: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    images = values("images-idx3", 16).reshape(-1, 1, 28, 28).float()
    return images, values("labels-idx1", 8).long()


def accuracy_in_pytorch(model: nn.Module, fashion: Path) -> float:
    x, y = read_idx(fashion, "train")
    test_x, test_y = read_idx(fashion, "t10k")
    x, test_x = (x - x.mean()) / x.std(), (test_x - x.mean()) / x.std()
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LR, weight_decay=0.01, fused=True)
    steps = EPOCHS * len(x) // BATCH
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: (1 + math.cos(math.pi * step / steps)) / 2
    )
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    model.eval()
    with torch.no_grad():
        predicted = torch.cat([model(part).argmax(1) for part in test_x.split(500)])
    return float((predicted == test_y).float().mean())


def kill_and_resume(command: list[str], run: Path) -> None:
    with subprocess.Popen([*command, f"--run_dir={run}"]) as process:
        while process.poll() is None and not list(run.glob("checkpoints/*/*")):
            time.sleep(0.1)
        time.sleep(0.5)
        if process.poll() is not None:
            sys.exit("the run ended before it could be killed")
        process.kill()
    subprocess.check_call([*command, f"--run_dir={run}"])


def main(train: str, fashion: str = "/usr/share/datasets/fashion-mnist") -> int:
    torch.manual_seed(1)
    model = timm.create_model("mobilenetv3_small_100", in_chans=1, num_classes=10, drop_rate=0.2)
    example = (torch.randn(2, 1, 28, 28),)
    program = torch.export.export(model, example, dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.export.save(program, folder / "net.pt2")
        (folder / "config.txtpb").write_text(f"""seed: 1
model {{ [sconce.exported] {{ path: "net.pt2" }} }}
data {{ batch_size: {BATCH}  val_fraction: 0  [sconce.idx] {{ path: {json.dumps(fashion)} }} }}
optimizer {{ [sconce.adamw] {{ lr: {LR}  weight_decay: 0.01 }} }}
schedule {{ [sconce.cosine] {{}} }}
trainer {{ max_epochs: {EPOCHS} }}
""")
        command = [train, f"--config={folder / 'config.txtpb'}"]
        subprocess.check_call([*command, f"--run_dir={folder / 'whole'}"])
        ours = json.loads((folder / "whole/summary.json").read_text())["metrics"]["test/accuracy"]
        short = [*command, "trainer.max_steps=150", "checkpoint.every_n_steps=20"]
        subprocess.check_call([*short, f"--run_dir={folder / 'unbroken'}"])
        kill_and_resume(short, folder / "killed")
        results = {
            (folder / run / "model.safetensors").read_bytes() for run in ("unbroken", "killed")
        }
    theirs = accuracy_in_pytorch(model, Path(fashion))
    print(f"test accuracy {ours:.4f}, and {theirs:.4f} in PyTorch")
    print("the resumed run is", "bit-identical" if len(results) == 1 else "DIFFERENT")
    return int(abs(ours - theirs) > 0.01 or len(results) > 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else __doc__)
