"""Tiny models of torchvision, torchaudio and torch.nn, each beside the zoo's config for it."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import check_training
import check_vision
import torch
from check_vision import CLASSES, FEATURES, ConformerClassifier, Tensors
from torch import nn
from torch.nn import functional
from torchvision.models import convnext, efficientnet, resnet

SAMPLES = 4
VOCABULARY = 12


def classes(*shape: int) -> Any:
    return torch.randint(CLASSES, (SAMPLES, *shape))


def labelled(*shape: int) -> Tensors:
    return {"input": torch.randn(SAMPLES, *shape), "target": classes()}


@dataclass
class Case(check_vision.Case):
    draw: Callable[[], Tensors] = field(default=partial(labelled, 3, 21, 18))
    criterion: Callable[[Any, Any], Any] = functional.cross_entropy
    num_classes: int = CLASSES
    vocabulary_size: int = 0

    def batch(self) -> Tensors:
        return self.draw()


def narrow_resnet(block: Any, **options: int) -> Any:
    """torchvision's class fixes the stages' widths, so it is made to build narrower ones."""
    model = resnet.ResNet(block, [1, 1, 1, 1], **options)
    model.inplanes = 4
    model.conv1 = nn.Conv2d(3, 4, 7, stride=2, padding=3, bias=False)
    model.bn1 = nn.BatchNorm2d(4)
    model.layer1 = model._make_layer(block, 4, 2)
    model.layer2 = model._make_layer(block, 8, 1, stride=2)
    model.layer3 = model.layer4 = nn.Identity()
    model.fc = nn.Linear(model.inplanes, CLASSES)
    return model


def narrow_convnext() -> Any:
    stages = [convnext.CNBlockConfig(8, 16, 2), convnext.CNBlockConfig(16, None, 1)]
    model = convnext.ConvNeXt(stages, num_classes=CLASSES)
    # From the usual 0.02, the blocks would add next to nothing.
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model


def narrow_efficientnet() -> Any:
    stages = [
        efficientnet.FusedMBConvConfig(1, 3, 1, 8, 8, 1),
        efficientnet.FusedMBConvConfig(2, 3, 2, 8, 8, 1),
        efficientnet.MBConvConfig(1, 3, 1, 8, 16, 1),
        efficientnet.MBConvConfig(2, 5, 2, 16, 16, 2),
    ]
    return efficientnet.EfficientNet(stages, 0.0, 0.0, CLASSES, last_channel=16)


class Stack(nn.ModuleDict):
    """An MLP, after the convolutions of a CNN if it has `channels`."""

    def __init__(self, widths: list[int], channels: tuple[int, ...] = ()) -> None:
        convs = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(channels))
        super().__init__({"convs": convs, "layers": check_training.dense_stack(*widths)})

    def forward(self, x: Any) -> Any:
        return check_training.forward(self, x)


class LstmClassifier(nn.Module):
    def __init__(self, bidirectional: bool) -> None:
        super().__init__()
        self.rnn = nn.LSTM(5, 8, 2, batch_first=True, bidirectional=bidirectional)
        self.decoder = nn.Linear(16 if bidirectional else 8, CLASSES)

    def forward(self, x: Any, lengths: Any) -> Any:
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        _, (states, _) = self.rnn(packed)
        last = torch.cat([states[-2], states[-1]], 1) if self.rnn.bidirectional else states[-1]
        return self.decoder(last)


class LstmLanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Embedding(VOCABULARY, 8)
        self.rnn = nn.LSTM(8, 8, 2, batch_first=True)
        self.decoder = nn.Linear(8, VOCABULARY)
        self.decoder.weight = self.encoder.weight

    def forward(self, tokens: Any) -> Any:
        return self.decoder(self.rnn(self.encoder(tokens))[0])


class Unet(nn.Module):
    """With `modern`, it has batch norms and bilinear upsampling."""

    def __init__(self, modern: bool) -> None:
        super().__init__()

        def convs(inputs: int, outputs: int) -> Any:
            layers = OrderedDict()
            for i, width in enumerate((inputs, outputs), 1):
                layers[f"conv{i}"] = nn.Conv2d(width, outputs, 3, padding=1, bias=not modern)
                layers[f"norm{i}"] = nn.BatchNorm2d(outputs) if modern else nn.Identity()
                layers[f"relu{i}"] = nn.ReLU()
                nn.init.kaiming_normal_(layers[f"conv{i}"].weight)
            return nn.Sequential(layers)

        def level(inputs: int, outputs: int) -> Any:
            up = [nn.ConvTranspose2d(inputs, outputs, 2, stride=2)]
            if modern:
                up = [nn.Conv2d(inputs, outputs, 1), nn.Upsample(scale_factor=2, mode="bilinear")]
            return nn.ModuleDict({"up": nn.Sequential(*up), "convs": convs(2 * outputs, outputs)})

        self.encoder = nn.ModuleList([convs(2, 4), convs(4, 6), convs(6, 8)])
        self.decoder = nn.ModuleList([level(8, 6), level(6, 4)])
        self.head = nn.Conv2d(4, CLASSES, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.encoder[0](x)]
        for level in self.encoder[1:]:
            skips.append(level(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for level in self.decoder:
            skip, x = skips.pop(), level.up(x)
            x = functional.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
            x = level.convs(torch.cat([skip, x], 1))
        return self.head(x)


class Dlrm(nn.Module):
    """Its one logit stands beside a zero, as the zoo gives two classes."""

    def __init__(self) -> None:
        super().__init__()
        self.emb_l = nn.ModuleList(nn.EmbeddingBag(rows, 4, mode="sum") for rows in (5, 6, 7))
        self.bot_l = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 4), nn.ReLU())
        self.top_l = nn.Sequential(nn.Linear(10, 8), nn.ReLU(), nn.Linear(8, 1))

    def forward(self, x: Any, sparse: Any) -> Any:
        vectors = [self.bot_l(x), *(table(sparse[:, i]) for i, table in enumerate(self.emb_l))]
        dots = [(a * b).sum(1, True) for i, a in enumerate(vectors) for b in vectors[:i]]
        return functional.pad(self.top_l(torch.cat([vectors[0], *dots], 1)), [1, 0])


def cases() -> dict[str, Case]:
    def steps(width: int, *lengths: int) -> Tensors:
        return labelled(max(lengths), width) | {"lengths": torch.tensor(lengths)}

    def text() -> Tensors:
        tokens = torch.randint(VOCABULARY, (SAMPLES, 10))
        return {"input": tokens[:, :-1], "target": tokens[:, 1:]}

    def masks() -> Tensors:
        return labelled(2, 9, 6) | {"target": classes(9, 6)}

    def clicks() -> Tensors:
        ids = torch.randint(5, (SAMPLES, 3, 2))
        return labelled(5) | {"sparse": ids, "target": torch.arange(SAMPLES) % 2}

    conformer = "input_dim: 8 num_heads: 2 num_layers: 2 depthwise_conv_kernel_size: 5 dropout: 0"
    # torchaudio's convolutions and norms would see any padding, and Sconce's do not.
    unpadded = partial(steps, FEATURES, 9, 9, 9, 9)
    padded = partial(steps, 5, 4, 7, 1, 6)
    return {
        "mlp": Case(
            "mlp",
            "hidden: [9, 7]",
            partial(Stack, [6, 9, 7, CLASSES]),
            draw=partial(labelled, 2, 3),
        ),
        "cnn": Case(
            "cnn", "channels: [8, 4] hidden: [9]", partial(Stack, [80, 9, CLASSES], (3, 8, 4))
        ),
        "resnet": Case(
            "resnet", "layers: [2, 1] width: 4", partial(narrow_resnet, resnet.BasicBlock)
        ),
        "resnext": Case(
            "resnet",
            "layers: [2, 1] width: 4 bottleneck: true groups: 2 width_per_group: 3",
            partial(narrow_resnet, resnet.Bottleneck, groups=2, width_per_group=48),
        ),
        "convnext": Case(
            "convnext", "channels: [8, 16] layers: [2, 1] stochastic_depth_prob: 0", narrow_convnext
        ),
        "efficientnet": Case(
            "efficientnet",
            "stem_channels: 8 last_channels: 16 dropout: 0 stochastic_depth_prob: 0"
            " stages { channels: 8 expand_ratio: 1 fused: true }"
            " stages { channels: 8 expand_ratio: 2 stride: 2 fused: true }"
            " stages { channels: 16 expand_ratio: 1 }"
            " stages { channels: 16 expand_ratio: 2 kernel_size: 5 stride: 2 layers: 2 }",
            narrow_efficientnet,
        ),
        "conformer": Case(
            "conformer", conformer, partial(ConformerClassifier, 8, 2, 2, 5), draw=unpadded
        ),
        "conformer_group_norm": Case(
            "conformer",
            f"{conformer} use_group_norm: true convolution_first: true",
            partial(ConformerClassifier, 8, 2, 2, 5, use_group_norm=True, convolution_first=True),
            draw=unpadded,
        ),
        "lstm": Case("lstm", "hidden_size: 8", partial(LstmClassifier, False), draw=padded),
        "lstm_bidirectional": Case(
            "lstm", "hidden_size: 8 bidirectional: true", partial(LstmClassifier, True), draw=padded
        ),
        "lstm_language_model": Case(
            "lstm",
            "hidden_size: 8 tie_weights: true",
            LstmLanguageModel,
            draw=text,
            criterion=lambda logits, target: functional.cross_entropy(logits.mT, target),
            num_classes=0,
            vocabulary_size=VOCABULARY,
        ),
        "unet": Case("unet", "channels: [4, 6, 8]", partial(Unet, False), draw=masks),
        "unet_bilinear": Case(
            "unet",
            "channels: [4, 6, 8] bilinear: true batch_norm: true",
            partial(Unet, True),
            draw=masks,
        ),
        "dlrm": Case(
            "dlrm",
            "bottom: [8, 4] top: [8] table_sizes: [5, 6, 7]",
            Dlrm,
            draw=clicks,
            criterion=lambda logits, target: functional.binary_cross_entropy_with_logits(
                logits[:, 1], target.to(logits.dtype)
            ),
            num_classes=2,
        ),
    }
