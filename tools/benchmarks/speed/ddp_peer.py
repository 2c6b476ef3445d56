"""Usage: ddp_peer.py ROW RANK FASHION TEXT SCRATCH. One of two workers with the tuned loop in DDP.

A request for a turn says whether the two train `together`, or each as a job of one rank.
"""

import os
import sys
from pathlib import Path

import peer_models
import torch
from rows import ROWS, Sources
from serving import Channel
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from tuned_peer import TunedLoop


def main() -> None:
    channel = Channel()
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    row, rank, sources = ROWS[sys.argv[1]], int(sys.argv[2]), Sources(*map(Path, sys.argv[3:]))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = distributed.FileStore(str(sources.scratch / "ddp_store"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    own_group, _ = distributed.new_subgroups(1)
    loops = {True: TunedLoop(row, sources, rank, 2), False: TunedLoop(row, sources)}
    for together, loop in loops.items():
        loop.model = DistributedDataParallel(
            loop.model, process_group=None if together else own_group, gradient_as_bucket_view=True
        )
    request = channel.reply({"parameters": peer_models.parameter_count(loops[True].model)})
    while True:
        loop = loops[request["together"]]
        if request["together"]:
            distributed.barrier()
        request = channel.reply(loop.take_turn(request, loop.loss))


if __name__ == "__main__":
    main()
