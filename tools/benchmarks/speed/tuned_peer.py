"""Usage: tuned_peer.py FASHION TEXT SCRATCH. A worker with the hand-tuned PyTorch loop.

A request either names the `row` to load, or asks for a turn with `compiled` and `threads`.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import peer_data
import peer_models
import torch
from rows import ROWS, Row, Sources
from serving import Channel, Message, Turn
from torch import Tensor

LossFunction = Callable[[Tensor, Tensor], Tensor]


def endless_batches(inputs: Tensor, targets: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Shuffles each epoch, and indexes whole batches. Images come channels-last."""
    are_images = inputs.dim() == 4
    if are_images:
        inputs = inputs.permute(0, 2, 3, 1).contiguous()
    inputs = peer_data.scaled(inputs)
    while True:
        for rows in torch.randperm(len(inputs))[: len(inputs) // size * size].split(size):
            batch = inputs.index_select(0, rows)
            yield batch.permute(0, 3, 1, 2) if are_images else batch, targets.index_select(0, rows)


class TunedLoop:
    """`model` may be replaced by a wrapper of itself."""

    def __init__(self, row: Row, sources: Sources, rank: int = 0, ranks: int = 1) -> None:
        inputs, targets = peer_data.load(row, sources)
        self.row = row
        self.model = peer_models.make_model(row, peer_data.class_count(targets), tuned=True)
        self.optimizer = peer_models.make_optimizer(row, self.model, tuned=True)
        self.batches = endless_batches(inputs[rank::ranks], targets[rank::ranks], row.batch)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if not self.row.bf16:
            return peer_models.loss_of(self.model, inputs, targets)
        with torch.autocast("cpu", torch.bfloat16):
            return peer_models.loss_of(self.model, inputs, targets)

    def take_turn(self, request: Message, loss_of: LossFunction) -> Message:
        parameters, clip = list(self.model.parameters()), self.row.clip
        turn = Turn(request)
        while True:
            loss = loss_of(*next(self.batches))
            loss.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(parameters, clip)
            self.optimizer.step()
            for parameter in parameters:
                parameter.grad = None
            if turn.count_step():
                return turn.result(loss.item())


def make_compiler_vectorise() -> None:
    """Keeps Inductor from silently writing scalar code, as it does with conda's PyTorch.

    There its kernels do not link SLEEF, so its probe for vector instructions fails. This skips the
    probe, and lets the kernels find SLEEF among LibTorch's dependencies.
    """
    from torch._inductor import config, cpu_vec_isa

    ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        sys.exit("torch.compile would use no vector instructions; leave it out with --peers")


def main() -> None:
    channel = Channel()
    # Before OpenMP's threads start, so that they inherit it.
    torch.set_flush_denormal(True)
    sources = Sources(*map(Path, sys.argv[1:]))
    request = channel.reply({})
    while True:
        torch.compiler.reset()
        loop = TunedLoop(ROWS[request["row"]], sources)
        # It compiles at the first call for each number of threads.
        compiled = torch.compile(loop.loss, fullgraph=True, dynamic=False)
        request = channel.reply({"parameters": peer_models.parameter_count(loop.model)})
        while "row" not in request:
            torch.set_num_threads(request["threads"])
            if request["compiled"]:
                make_compiler_vectorise()
            loss_of = compiled if request["compiled"] else loop.loss
            request = channel.reply(loop.take_turn(request, loss_of))


if __name__ == "__main__":
    main()
