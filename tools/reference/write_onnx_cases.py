#!/usr/bin/env python3
"""Writes small archives that use the operators which the zoo's models do not, for check_onnx.py.

python tools/reference/write_onnx_cases.py FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as f

Case = Callable[[Tensor], Any]


def writes(x: Tensor) -> list[Tensor]:
    y = x.clone()
    seen = y.transpose(1, 2)
    y[:, 1:, ::2] = x[:, :-1, :4] * 2
    y[..., 0].mul_(3)
    y[y > 1] = 0.5
    z = x.new_zeros(x.shape[0], 5, 8)
    z[:, torch.tensor([3, 1])] = x[:, :2]
    z.index_put_((torch.arange(x.shape[0]), x[:, 0].argmax(1) % 5), x[:, 1], accumulate=True)
    return [seen + 1, z, z.index_add(1, torch.tensor([0, 0]), x[:, :2], alpha=2)]


def indices(x: Tensor) -> list[Tensor]:
    ids = x.argsort(dim=2, stable=True)
    rows, cube = torch.arange(x.shape[0]), x.unflatten(2, (2, 4))
    pair = torch.tensor([[0, 1], [-1, 0]])
    picked = [x[rows, :, ids[:, 0, 0]], cube[:, :, pair, pair.T], x.gather(2, ids[..., :3])]
    put = [x.scatter(2, ids[..., :2], 7.0), x.scatter_add(2, ids[..., :2] // 4, x)]
    return [*picked, *put, f.one_hot(ids, 9), *x.topk(3, largest=False), *x.max(1)]


def whole_numbers(x: Tensor) -> list[Tensor]:
    n = (x * 9).long()
    divided = [n // 4, n % -3, n.div(4, rounding_mode="trunc"), n.fmod(4), n / 2, x // 0.3, x % 0.7]
    return [*divided, n & 5, ~n, (n > 0) ^ (x < 1), n.pow(2), n.clamp(-2, 3), (n > 0).cumsum(1)]


def functions(x: Tensor) -> list[Tensor]:
    plain = (f.mish, f.selu, f.elu, f.softplus, f.logsigmoid, f.glu, f.relu6, f.hardswish)
    more = (torch.expm1, torch.trunc, torch.round, torch.ceil, torch.atan, torch.cosh, torch.sign)
    rest = [x.abs().log1p(), x.abs().log2(), f.prelu(x, torch.tensor([0.2])), 1 - x, 2**x]
    return [*(one(x) for one in plain + more), *rest, (x / x.round()).nan_to_num(0, 1, -1)]


def reductions(x: Tensor) -> list[Tensor]:
    spread = [x.var(1), x.std((1, 2), correction=0), x.norm(3, 2), f.normalize(x), x.logsumexp(1)]
    return [*spread, (x > 1).any(1), (x > -1).all(2), x.prod(2), x.amin((1, 2)), x / x.shape[1]]


def shapes(x: Tensor) -> list[Tensor]:
    padded = [f.pad(x, (1, 2), mode) for mode in ("reflect", "replicate", "circular")]
    moved = [x.roll((1, -2), (1, 2)), x.flip(1), x.unfold(2, 3, 2), x.repeat(1, 2, 1), x.triu(1)]
    return [*padded, *moved, x.repeat_interleave(2, 1), torch.einsum("bld,bmd->blm", x, x)]


def images(x: Tensor) -> list[Tensor]:
    y = x[:, :2].reshape(-1, 1, 4, 4).repeat(1, 4, 2, 2)[..., :7, :].cumsum(1)
    modes = ("nearest", "bilinear", "bicubic")
    sizes: list[dict[str, Any]] = [{"size": (10, 5)}, {"scale_factor": 1.7}]
    resized = [f.interpolate(y, mode=mode, **size) for mode in modes for size in sizes]
    resized.append(f.interpolate(y, (9, 9), mode="bilinear", align_corners=True))
    pooled = [f.max_pool2d(y, 3, 2, 1, ceil_mode=True), f.avg_pool2d(y, 3, 2, 1, True, False)]
    pooled += [f.avg_pool2d(y, 2, 2, 1, True), f.adaptive_avg_pool2d(y, 3)]
    kernel = torch.arange(48.0).view(4, 2, 2, 3).cos()
    other = [f.conv_transpose2d(y, kernel, None, 2, 1, 1), f.unfold(y, (2, 3), 2, 1, 2)]
    other += [f.conv2d(y, kernel, padding="same", groups=2), f.adaptive_max_pool2d(y, (2, 3))]
    return [*resized, *pooled, *other, f.pixel_shuffle(y, 2), f.instance_norm(y)]


class Wrapped(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case

    def forward(self, x: Tensor) -> Any:
        return self.case(x)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    plain = (writes, indices, whole_numbers, functions, reductions, shapes, images)
    cases: dict[str, Case] = {case.__name__: case for case in plain}
    cases["gru"] = nn.GRU(8, 5, 2, batch_first=True, bidirectional=True)
    cases["rnn"] = nn.RNN(8, 5, bias=False, nonlinearity="relu", batch_first=True)
    for name, case in cases.items():
        free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.AUTO}
        program = torch.export.export(
            Wrapped(case), (torch.randn(4, 12, 8),), {}, dynamic_shapes=(free,)
        )
        torch.export.save(program, folder / f"{name}.pt2")


if __name__ == "__main__":
    main()
