"""The peers' models in PyTorch, with the parameters of Sconce's."""

from itertools import pairwise

import torch
from rows import Row
from torch import Tensor, nn
from torch.nn import functional


class Mlp(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.linears
        x = x.flatten(1)
        for linear in hidden:
            x = linear(x).relu_()
        return last(x)


class Cnn(nn.Module):
    """Tuned, it pools before ReLU, and flattens channels-last images without a copy."""

    def __init__(self, classes: int, tuned: bool) -> None:
        super().__init__()
        self.tuned = tuned
        self.convs = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in [(1, 32), (32, 64)])
        self.head = Mlp(64 * 7 * 7, 128, classes)

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            if self.tuned:
                x = functional.max_pool2d(conv(x), 2).relu_()
            else:
                x = functional.max_pool2d(conv(x).relu_(), 2)
        return self.head(x.permute(0, 2, 3, 1) if self.tuned else x)


def resnet18(classes: int, tuned: bool) -> nn.Module:
    import torchvision

    model = torchvision.models.resnet18(num_classes=classes)
    if tuned:
        # Only the stem uses these two, so it now pools before ReLU.
        model.relu, model.maxpool = model.maxpool, model.relu
    return model


class Attention(nn.Module):
    """Causal, with one product for queries, keys and values."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_width = width // heads
        self.inward = nn.Linear(width, 3 * width, bias=False)
        self.outward = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, angles: Tensor | None = None) -> Tensor:
        query, key, value = (
            part.unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for part in self.inward(x).chunk(3, 2)
        )
        if angles is not None:
            query, key = rotated(query, angles), rotated(key, angles)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.outward(mixed.transpose(1, 2).flatten(2))


def rotated(x: Tensor, angles: Tensor) -> Tensor:
    """Applies rotary positions. `angles` holds their cosines and their sines."""
    cos, sin = angles.to(x.dtype)
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def draw_matrices(model: nn.Module) -> None:
    for parameter in model.parameters():
        if parameter.dim() == 2:
            nn.init.normal_(parameter, std=0.02)


class GptBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, bias=False)
        self.attention = Attention(width, heads)
        self.mlp_norm = nn.LayerNorm(width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int = 128) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.empty(context, width))
        self.blocks = nn.Sequential(*(GptBlock(width, heads=4) for _ in range(4)))
        self.norm = nn.LayerNorm(width, bias=False)
        draw_matrices(self)

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.norm(self.blocks(self.tokens(tokens) + self.positions))
        return functional.linear(states, self.tokens.weight)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width, eps=1e-6)
        self.attention = Attention(width, heads)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-6)
        self.gate = nn.Linear(width, 3 * width, bias=False)
        self.up = nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), angles)
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int = 512, heads: int = 8) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(LlamaBlock(width, heads) for _ in range(6))
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.head = nn.Linear(width, vocabulary, bias=False)
        draw_matrices(self)
        head_width = width // heads
        frequencies = 10000 ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(context), frequencies).repeat(1, 2)
        self.register_buffer("angles", torch.stack([angles.cos(), angles.sin()]))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens)
        for block in self.blocks:
            x = block(x, self.angles)
        return self.head(self.norm(x))


def make_model(row: Row, classes: int, tuned: bool) -> nn.Module:
    torch.manual_seed(1)
    match row.model:
        case "digits":
            model = Mlp(64, 64, classes)
        case "fashion_mlp":
            model = Mlp(784, 256, 128, 100, classes)
        case "fashion_cnn":
            model = Cnn(classes, tuned)
        case "gpt":
            model = Gpt(classes, row.context)
        case "resnet18":
            model = resnet18(classes, tuned)
        case "llama":
            model = Llama(classes, row.context)
        case _:
            raise ValueError(f"no model is called {row.model}")
    return model.to(memory_format=torch.channels_last) if tuned else model


def make_optimizer(row: Row, model: nn.Module, tuned: bool) -> torch.optim.AdamW:
    return torch.optim.AdamW(
        model.parameters(),
        lr=row.lr,
        betas=(0.9, row.beta2),
        weight_decay=row.weight_decay,
        fused=True if tuned else None,
    )


def loss_of(model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    logits = model(inputs)
    if logits.dim() == 3:
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
    return functional.cross_entropy(logits, targets)


def parameter_count(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
