"""Usage: yardsticks.py FASHION TEXT SCRATCH. A worker for all that needs PyTorch but is no peer.

For the `row` in each request, it writes the data files, counts a step's work, and measures the
processor's speed at large matrix products.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import peer_data
import peer_models
import torch
from rows import ROWS, Row, Sources
from serving import Channel, Message
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

SIDE = 2048


def best_flops(product: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        product()
        times.append(time.perf_counter() - start)
    return 2 * SIDE**3 / min(times)


def measure_peaks(bf16: bool) -> dict[str, float]:
    """Operations a second in each library. oneDNN's operand is packed beforehand."""
    left, right, out = torch.randn(3, SIDE, SIDE, dtype=torch.bfloat16 if bf16 else torch.float32)
    onednn = torch.ops.mkldnn
    packed = onednn._reorder_linear_weight(right, SIDE)
    peaks = {
        "oneDNN": best_flops(lambda: onednn._linear_pointwise(left, packed, None, "none", [], ""))
    }
    # In bf16, torch.mm calls oneDNN too.
    peaks["torch.mm" if bf16 else "MKL"] = best_flops(lambda: torch.mm(left, right, out=out))
    return peaks


def prepare(row: Row, sources: Sources) -> Message:
    if row.data == "images":
        peer_data.write_images(sources)
    inputs, targets = peer_data.load(row, sources)
    tensors = sources.scratch / "tensors.pt"
    if row.has_libtorch_loop:
        torch.save((inputs, targets.clone()), tensors)
    model = peer_models.make_model(row, peer_data.class_count(targets), tuned=False)
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        batch = peer_data.scaled(inputs[: row.batch]), targets[: row.batch]
        peer_models.loss_of(model, *batch).backward()
    return {
        "tensors": str(tensors),
        "samples": len(inputs),
        "step_flops": counter.get_total_flops(),
        "peak_flops": measure_peaks(row.bf16),
    }


def main() -> None:
    channel = Channel()
    sources = Sources(*map(Path, sys.argv[1:]))
    request = channel.reply({"version": torch.__version__})
    while True:
        request = channel.reply(prepare(ROWS[request["row"]], sources))


if __name__ == "__main__":
    main()
