"""Runs one model, its first weights and its batches through Lightning and through `train`.

For each combination of options, the steps, the validations and the stopping point must be the
same, and every training and validation loss must agree within 1e-4. The Lightning side follows
our deliberate differences in two places, both marked "Ours".

Needs torch, lightning, safetensors and numpy.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch import callbacks
from safetensors.torch import load_file, save_file
from torch import nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

SAMPLES, HELD_OUT, FEATURES, HIDDEN, CLASSES = 130, 39, 6, 24, 3
BATCH_SIZE = 8  # The 91 training samples make 11 whole batches and one of 3.
TOLERANCE = 1e-4


@dataclass
class Case:
    options: dict[str, Any]  # For both trainers.
    ours: list[str] = field(default_factory=list)
    theirs: Callable[[], dict[str, Any]] = dict
    optimizer: Callable[[Any], Any] = lambda p: optim.AdamW(p, lr=0.02)
    schedule: Callable[[Any], dict[str, Any]] | None = None


def with_callback(options: dict[str, Any], text: str, make: Callable[[], Any]) -> Case:
    return Case(options, [f"trainer.callbacks=[{{{text}}}]"], lambda: {"callbacks": [make()]})


def early(options: dict[str, Any], **settings: Any) -> Case:
    text = " ".join(f"{name}: {value}" for name, value in settings.items())
    return with_callback(
        options,
        f"early_stopping {{{text}}}",
        lambda: callbacks.EarlyStopping("val/loss", **settings),
    )


CASES = {
    "defaults": Case({"max_epochs": 8}),
    "max_steps in mid-epoch": Case({"max_steps": 100}),
    "both caps": Case({"max_steps": 100, "max_epochs": 3}),
    "64 bits": Case({"max_epochs": 8, "precision": "64-true"}),
    "clipping by norm": Case({"max_epochs": 8, "gradient_clip_val": 0.2}),
    "clipping by value": Case(
        {"max_epochs": 8, "gradient_clip_val": 0.02, "gradient_clip_algorithm": "value"}
    ),
    "even accumulation": Case(
        {"max_epochs": 8, "accumulate_grad_batches": 2, "limit_train_batches": 10}
    ),
    "accumulation, clipping, uneven last batch": Case(
        {"max_epochs": 12, "accumulate_grad_batches": 5, "gradient_clip_val": 0.1}
    ),
    "the same in 64 bits, with SGD": Case(
        {
            "max_steps": 50,
            "accumulate_grad_batches": 5,
            "gradient_clip_val": 0.3,
            "precision": "64-true",
        },
        ["optimizer={sgd {lr: 0.2 momentum: 0.9 nesterov: true}}"],
        optimizer=lambda p: optim.SGD(p, lr=0.2, momentum=0.9, nesterov=True),
    ),
    "accumulation by epoch": Case(
        {"max_epochs": 7},
        ["trainer.accumulate_by_epoch=[{epoch: 2 batches: 5}, {epoch: 5 batches: 2}]"],
        lambda: {"callbacks": [callbacks.GradientAccumulationScheduler({2: 5, 5: 2})]},
    ),
    "counted limits": Case({"max_epochs": 9, "limit_train_batches": 7, "limit_val_batches": 2}),
    "fractional limits and interval": Case(
        {
            "max_epochs": 9,
            "limit_train_batches": 0.85,
            "limit_val_batches": 0.5,
            "val_check_interval": 0.35,
        }
    ),
    "an interval that leaves a rest": Case({"max_epochs": 5, "val_check_interval": 5}),
    "an interval in every other epoch": Case(
        {"max_epochs": 5, "val_check_interval": 0.5, "check_val_every_n_epoch": 2}
    ),
    "an interval across epochs": Case(
        {"max_steps": 90, "val_check_interval": 17},
        ["trainer.check_val_every_n_epoch=0"],
        lambda: {"check_val_every_n_epoch": None},
    ),
    "an interval at windows' ends": Case(
        {"max_epochs": 6, "val_check_interval": 4, "accumulate_grad_batches": 2}
    ),
    "an interval inside windows": Case(
        {"max_epochs": 6, "val_check_interval": 5, "accumulate_grad_batches": 3}
    ),
    "no validation": Case({"max_epochs": 3, "limit_val_batches": 0}),
    "a whole sanity check": Case({"max_epochs": 3, "num_sanity_val_steps": -1}),
    "overfitting": Case({"max_epochs": 20, "overfit_batches": 3}),
    "early stopping": early({"max_epochs": 8}, patience=2, min_delta=0.02),
    "early stopping, min_epochs": early(
        {"max_epochs": 8, "min_epochs": 5}, patience=1, min_delta=9
    ),
    # Ours waits for a validation once the minima are met, so these two meet them at one.
    "early stopping, min_steps": early({"max_epochs": 8, "min_steps": 36}, patience=1, min_delta=9),
    "early stopping in mid-epoch": early(
        {"max_epochs": 8, "val_check_interval": 5}, patience=3, min_delta=0.05
    ),
    "early stopping, interval, min_epochs": early(
        {"max_epochs": 8, "val_check_interval": 0.25, "min_epochs": 2}, patience=2, min_delta=9
    ),
    "a stopping threshold": early(
        {"max_epochs": 8, "val_check_interval": 2}, patience=99, stopping_threshold=0.8
    ),
    "max_time, min_steps": Case({"max_time": "00:00:00:00", "min_steps": 17}),
    "EMA": with_callback(
        {"max_epochs": 6, "val_check_interval": 6},
        "ema {decay: 0.9 warmup: false update_every_n_steps: 2 update_starting_at_step: 3}",
        lambda: callbacks.EMAWeightAveraging(
            decay=0.9, update_every_n_steps=2, update_starting_at_step=3
        ),
    ),
    "SWA": with_callback(
        {"max_epochs": 8},
        "swa {lr: 0.05 start_fraction: 0.5 annealing_epochs: 3}",
        lambda: callbacks.StochasticWeightAveraging(0.05, swa_epoch_start=0.5, annealing_epochs=3),
    ),
    "a schedule by epoch, RMSprop": Case(
        {"max_epochs": 8, "accumulate_grad_batches": 2},
        [
            "optimizer={rmsprop {lr: 0.005}}",
            "schedule={interval: EPOCH step {step_size: 3 gamma: 0.5}}",
        ],
        optimizer=lambda p: optim.RMSprop(p, lr=0.005),
        schedule=lambda o: {"scheduler": lr_scheduler.StepLR(o, 3, 0.5)},
    ),
    "one cycle": Case(
        {"max_epochs": 8},
        ["schedule=one_cycle"],
        schedule=lambda o: {"scheduler": lr_scheduler.OneCycleLR(o, 0.02, 96), "interval": "step"},
    ),
    "reduce on plateau": Case(
        {"max_epochs": 8},
        ["schedule={plateau {patience: 0 factor: 0.5 threshold: 0.05}}"],
        schedule=lambda o: {
            "scheduler": lr_scheduler.ReduceLROnPlateau(o, patience=0, factor=0.5, threshold=0.05),
            "monitor": "val/loss",
        },
    ),
    "gradient norms": Case(
        {"max_epochs": 2, "gradient_clip_val": 0.1}, ["trainer.track_grad_norm=2"]
    ),
}


class Mlp(lightning.LightningModule):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        self.layers = nn.ModuleList([nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)])
        self.losses: dict[int, float] = {}
        self.norms: dict[int, float] = {}
        # None for one inside an accumulation window.
        self.validations: dict[int, float | None] = {}
        self.inside_window = False

    def loss(self, batch: Any) -> Any:
        return functional.cross_entropy(self.layers[1](self.layers[0](batch[0]).relu()), batch[1])

    def training_step(self, batch: Any, index: int) -> Any:
        # Ours: a batch counts by its samples. In a whole window of whole batches this is 1.
        window = self.trainer.accumulate_grad_batches
        first = index - index % window
        end = min(first + window, self.trainer.num_training_batches)
        share = len(batch[1]) / (min(end * BATCH_SIZE, SAMPLES - HELD_OUT) - first * BATCH_SIZE)
        self.inside_window = index + 1 < end
        loss = self.loss(batch)
        step = self.global_step + 1
        self.losses[step] = self.losses.get(step, 0) + share * loss.item()
        return loss * (share * window)

    def on_before_optimizer_step(self, _: Any) -> None:
        norms = lightning.pytorch.utilities.grad_norm(self, 2)
        self.norms[self.global_step + 1] = float(norms["grad_2.0_norm_total"])

    def validation_step(self, batch: Any, _: int) -> None:
        self.log("val/loss", self.loss(batch))

    def on_validation_end(self) -> None:
        # Ours: validation waits for the window's end.
        if self.inside_window:
            self.validations.setdefault(self.global_step + 1, None)
        elif not self.trainer.sanity_checking:
            self.validations[self.global_step] = float(self.trainer.callback_metrics["val/loss"])

    def configure_optimizers(self) -> Any:
        optimizer = self.case.optimizer(self.parameters())
        if self.case.schedule is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": self.case.schedule(optimizer)}


def run_lightning(case: Case, folder: Path) -> Mlp:
    data = load_file(folder / "data.safetensors")

    def loader(split: str) -> Any:
        return DataLoader(TensorDataset(data[f"x_{split}"], data[f"y_{split}"]), BATCH_SIZE)

    model = Mlp(case)
    model.load_state_dict(load_file(folder / "start.safetensors"))
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    train = loader("train")
    val = train if "overfit_batches" in case.options else loader("val")
    lightning.Trainer(accelerator="cpu", **quiet, **case.options, **case.theirs()).fit(
        model, train, val
    )
    return model


def run_sconce(program: Path, case: Case, folder: Path, run_dir: Path) -> list[dict[str, float]]:
    options = [f"trainer.{name}={value}" for name, value in case.options.items()]
    command = [str(program), f"--config={folder / 'config.txtpb'}", f"--run_dir={run_dir}"]
    result = subprocess.run(
        [*command, *options, *case.ours], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(result.stderr)
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def compare(name: str, lines: list[dict[str, float]], theirs: Mlp, run_dir: Path) -> bool:
    def ours(key: str) -> dict[int, float]:
        return {int(line["step"]): line[key] for line in lines if key in line}

    last = max(theirs.losses)
    # We always validate at the last step.
    points = {*theirs.validations, last} if theirs.validations else set()
    if ours("train/loss").keys() != theirs.losses.keys() or ours("val/loss").keys() != points:
        print(
            f"FAIL {name}: {len(lines)} steps for {last}; "
            f"validations {[*ours('val/loss')]} for {sorted(points)}"
        )
        return False
    errors = [abs(value - theirs.losses[step]) for step, value in ours("train/loss").items()]
    errors += [
        abs(value - theirs.norms[step]) for step, value in ours("grad_2.0_norm_total").items()
    ]
    # Our SWA's last validation and result are of an average that counts the last epoch too.
    if name == "SWA":
        del theirs.validations[last]
    else:
        weights = load_file(run_dir / "model.safetensors")
        errors += [
            float((weights[key] - value).abs().max()) for key, value in theirs.state_dict().items()
        ]
    errors += [
        abs(ours("val/loss")[step] - value)
        for step, value in theirs.validations.items()
        if value is not None
    ]
    passed = all(error <= TOLERANCE for error in errors)
    print(
        f"{'ok  ' if passed else 'FAIL'} {name:44} {last:3} steps "
        f"{len(points):3} validations  error {max(errors):.1e}"
    )
    return passed


def write_inputs(folder: Path) -> None:
    torch.manual_seed(0)
    inputs = torch.randn(SAMPLES, FEATURES)
    targets = (inputs[:, :CLASSES] + torch.randn(SAMPLES, CLASSES) / 2).argmax(1)
    splits = {"train": slice(HELD_OUT, None), "val": slice(HELD_OUT)}
    arrays = {
        f"{name}_{split}": values[rows].clone()
        for name, values in (("x", inputs), ("y", targets))
        for split, rows in splits.items()
    }
    save_file(arrays, folder / "data.safetensors")
    save_file(Mlp(Case({})).state_dict(), folder / "start.safetensors")
    (folder / "config.txtpb").write_text(f"""
        model {{ weights: "start.safetensors"  mlp {{ hidden: {HIDDEN} }} }}
        data {{ batch_size: {BATCH_SIZE}  shuffle: false  arrays {{ path: "data.safetensors" }} }}
        optimizer {{ adamw {{ lr: 0.02 }} }}
        checkpoint {{ top_k: 0 }}  # The result is then the last step, as in Lightning.
        trainer {{ log_every_n_steps: 1 }}""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the train program")
    program = parser.parse_args().program.resolve()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    passed = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        for number, (name, case) in enumerate(CASES.items()):
            run_dir = folder / str(number)
            lines = run_sconce(program, case, folder, run_dir)
            passed += compare(name, lines, run_lightning(case, folder), run_dir)
    print(f"{passed} of {len(CASES)} agree with Lightning {lightning.__version__}.")
    sys.exit(passed != len(CASES))


if __name__ == "__main__":
    main()
