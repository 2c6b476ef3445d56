"""Usage: peer.py ROW DEVICE TEXT CONFIG WARM_UP STEPS. Prints the seconds of a PyTorch step.

The loop is eager, with fused AdamW and channels-last images, and all its data is on the device.
It also writes Sconce's CONFIG for the row. tools/benchmarks/speed must be in PYTHONPATH.
"""

import sys
import time
from pathlib import Path

import peer_data
import peer_models
import rows
import torch


def main() -> None:
    name, device, text, config, warm_up, steps = sys.argv[1:]
    row = rows.ROWS[name]
    sources = rows.Sources(fashion=Path(), text=Path(text), scratch=Path(config).parent)
    if row.data == "images":
        peer_data.write_images(sources)
    Path(config).write_text(rows.sconce_config(row, sources))

    inputs, targets = peer_data.load(row, sources)
    model = peer_models.make_model(row, peer_data.class_count(targets), tuned=True).to(device)
    optimizer = peer_models.make_optimizer(row, model, tuned=True)
    inputs, targets = peer_data.scaled(inputs).to(device), targets.to(device)

    def train(count: int) -> None:
        for chosen in torch.randint(len(inputs), (count, row.batch), device=device):
            with torch.autocast(device, torch.bfloat16, enabled=row.bf16):
                loss = peer_models.loss_of(model, inputs[chosen], targets[chosen])
            loss.backward()
            if row.clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), row.clip)
            optimizer.step()
            optimizer.zero_grad()
        # It waits for the device.
        loss.item()

    train(int(warm_up))
    start = time.perf_counter()
    train(int(steps))
    print((time.perf_counter() - start) / int(steps))


if __name__ == "__main__":
    main()
