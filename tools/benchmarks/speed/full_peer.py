"""Usage: full_peer.py ROW SCRATCH [RANK]. A worker with a full-size model in a plain PyTorch loop.

It writes the row's data for Sconce. With a rank, it is one of two that FSDP2 shards the model over.
"""

import os
import sys
from itertools import cycle
from pathlib import Path

import numpy
import torch
import torchvision
import transformers
from full_rows import FULL_ROWS, SAMPLES, SHARDED_ROWS, FullRow, data_path
from peer_models import parameter_count
from serving import Channel, Turn
from torch import Tensor, distributed, nn

TORCHVISION_NAMES = {
    "resnet50": "resnet50",
    "efficientnet": "efficientnet_b0",
    "vit": "vit_b_16",
    "convnext": "convnext_tiny",
    "resnext": "resnext50_32x4d",
}


def random_data(row: FullRow) -> tuple[Tensor, Tensor]:
    torch.manual_seed(1)
    shape = (SAMPLES, *row.shape)
    inputs = torch.randint(row.vocabulary, shape) if row.vocabulary else torch.randn(shape)
    return inputs, torch.arange(SAMPLES) if row.classes else inputs.roll(-1, 1)


def llama(vocabulary: int, layers: int, width: int, **others: int) -> nn.Module:
    sizes = {"intermediate_size": width * 11 // 4, "num_attention_heads": width // 64} | others
    config = transformers.LlamaConfig(
        vocab_size=vocabulary, num_hidden_layers=layers, hidden_size=width, use_cache=False, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def make_model(name: str, row: FullRow) -> nn.Module:
    match name:
        case "smollm2":
            shared = {"num_key_value_heads": 3, "tie_word_embeddings": True}
            return llama(row.vocabulary, 30, 576, intermediate_size=1536, **shared)
        case "llama_100m":
            return llama(row.vocabulary, 12, 768)
        case "minilm":
            config = transformers.BertConfig(
                hidden_size=384, num_hidden_layers=6, intermediate_size=1536, num_labels=row.classes
            )
            return transformers.BertForSequenceClassification(config)
        case "gpt2":
            return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
        case _:
            model = torchvision.models.get_model(TORCHVISION_NAMES[name], num_classes=row.classes)
            return model.to(memory_format=torch.channels_last)


def shard(model: nn.Module, rank: int, scratch: Path) -> None:
    from torch.distributed.fsdp import fully_shard

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = distributed.FileStore(str(scratch / "fsdp_store"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    mesh = distributed.init_device_mesh("cpu", (2,))
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=mesh)


def main() -> None:
    channel = Channel()
    torch.set_flush_denormal(True)
    name, scratch, ranks = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
    row = (FULL_ROWS | SHARDED_ROWS)[name]
    inputs, targets = random_data(row)
    if ranks != ["1"]:
        numpy.savez(data_path(name, scratch), x=inputs.numpy(), y=targets.numpy())
    if name == "llama_400m":
        channel.reply({})
    if not row.vocabulary:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    model = make_model(name, row).train()
    parameters = parameter_count(model)
    if ranks:
        shard(model, int(ranks[0]), scratch)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    batches = cycle(zip(inputs.split(row.batch), targets.split(row.batch), strict=True))
    request = channel.reply({"parameters": parameters})
    while True:
        if ranks:
            distributed.barrier()
        turn = Turn(request)
        for x, y in batches:
            logits = model(x).logits if row.vocabulary else model(x)
            loss = nn.functional.cross_entropy(logits.flatten(0, -2), y.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if turn.count_step():
                break
        request = channel.reply(turn.result(loss.item()))


if __name__ == "__main__":
    main()
