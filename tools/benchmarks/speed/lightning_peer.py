"""Usage: lightning_peer.py ROW FASHION TEXT SCRATCH. A worker that trains with Lightning."""

import sys
from pathlib import Path
from typing import Any

import lightning
import peer_data
import peer_models
import torch
from rows import ROWS, Row, Sources
from serving import Channel, Turn
from torch.utils.data import DataLoader, TensorDataset


class Task(lightning.LightningModule):
    """One endless `fit`, which waits between turns at the end of a step."""

    def __init__(self, row: Row, classes: int, channel: Channel) -> None:
        super().__init__()
        self.row = row
        self.model = peer_models.make_model(row, classes, tuned=False)
        self.channel = channel
        self.turn: Turn | None = None

    def training_step(self, batch: list[torch.Tensor], _index: int) -> torch.Tensor:
        loss = peer_models.loss_of(self.model, peer_data.scaled(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.AdamW:
        return peer_models.make_optimizer(self.row, self.model, tuned=False)

    def on_train_batch_end(self, outputs: dict[str, Any], _batch: Any, _index: int) -> None:
        if self.turn is None:
            ready = {
                "parameters": peer_models.parameter_count(self.model),
                "threads": torch.get_num_threads(),
                "version": lightning.__version__,
            }
            self.turn = Turn(self.channel.reply(ready))
        elif self.turn.count_step():
            self.turn = Turn(self.channel.reply(self.turn.result(outputs["loss"].item())))


def main() -> None:
    channel = Channel()
    row, sources = ROWS[sys.argv[1]], Sources(*map(Path, sys.argv[2:]))
    inputs, targets = peer_data.load(row, sources)
    trainer = lightning.Trainer(
        accelerator="cpu",
        precision="bf16-mixed" if row.bf16 else "32-true",
        max_epochs=-1,
        gradient_clip_val=row.clip or None,
        default_root_dir=sources.scratch,
        enable_progress_bar=False,
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    batches = DataLoader(TensorDataset(inputs, targets), row.batch, shuffle=True, drop_last=True)
    trainer.fit(Task(row, peer_data.class_count(targets), channel), batches)


if __name__ == "__main__":
    main()
