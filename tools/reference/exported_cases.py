"""Tiny versions of the 153 models in ColossalAI's test zoo, each from its own library."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import exported_transformers
import torch
from torch import Tensor, nn

# A model and its keyword arguments, each of which has a row for each sample.
Built = tuple[nn.Module, dict[str, Any]]
Case = tuple[str, Callable[[], Built]]
BATCH = 4


def images(side: int, channels: int = 3) -> Tensor:
    return torch.randn(BATCH, channels, side, side)


def find(path: str) -> Any:
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


class Custom(nn.Module):
    """Has a parameter that nothing uses, and calls one layer as often as asked."""

    def __init__(self, body: nn.Module, repeats: int = 1, hanging: bool = False) -> None:
        super().__init__()
        self.body, self.repeats = body, repeats
        self.hanging = nn.Parameter(torch.randn(8)) if hanging else None

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(self.repeats):
            x = self.body(x)
        return x


def custom() -> Iterator[Case]:
    def mlp() -> nn.Module:
        return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def build(make: Callable[[], nn.Module]) -> Built:
        return make(), {"x": torch.randn(BATCH, 8)}

    def simple_net() -> Built:
        body = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 8), nn.LayerNorm(8), mlp())
        return Custom(body), {"x": torch.randint(20, (BATCH, 5))}

    yield "hanging_param_model", partial(build, lambda: Custom(mlp(), hanging=True))
    yield "nested_model", partial(build, lambda: Custom(Custom(Custom(mlp()), 2)))
    yield "repeated_computed_layers", partial(build, lambda: Custom(nn.Linear(8, 8), 3))
    yield "simple_net", simple_net
    yield "simple_mlp", partial(build, lambda: Custom(mlp()))
    yield "simple_tp_mlp", partial(build, lambda: Custom(nn.Sequential(mlp(), mlp())))


def diffusers() -> Iterator[Case]:
    def build(name: str, side: int, **more: Any) -> Built:
        model = find(f"diffusers.{name}")(norm_num_groups=4, layers_per_block=1, **more)
        return model, {"sample": images(side)}

    def unet() -> Built:
        model, inputs = build(
            "UNet2DModel",
            16,
            block_out_channels=(8, 16),
            down_block_types=("DownBlock2D", "AttnDownBlock2D"),
            up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        )
        return model, inputs | {"timestep": torch.arange(BATCH), "return_dict": False}

    def plain(name: str) -> Built:
        model, inputs = build(name, 16, block_out_channels=(8,))
        return model, inputs | {"return_dict": False}

    yield "auto_encoder_kl", partial(plain, "AutoencoderKL")
    yield "vq_model", partial(plain, "VQModel")
    yield "unet2d_model", unet


def timm() -> Iterator[Case]:
    def build(name: str, side: int, **sizes: Any) -> Built:
        return find("timm.create_model")(name, num_classes=10, **sizes), {"x": images(side)}

    def narrow(module: str, function: str, config: str, **sizes: Any) -> Built:
        """Builds a family whose sizes are in a dataclass."""
        family = importlib.import_module(f"timm.models.{module}")
        changed = find("dataclasses.replace")(family.model_cfgs[config], **sizes)
        return getattr(family, function)(changed, num_classes=10), {"x": images(64)}

    vit = {"img_size": 32, "embed_dim": 32, "depth": 2, "num_heads": 2}
    mixer = {"img_size": 32}
    table: dict[str, tuple[str, int, dict[str, Any]]] = {
        "resnet": ("resnest50d", 64, {"layers": [1, 1, 1, 1]}),
        "beit": ("beit_base_patch16_224", 32, vit),
        "cait": ("cait_s24_224", 32, vit),
        "efficientnetv2": ("efficientnetv2_rw_t", 64, {}),
        "resmlp": ("resmlp_12_224", 32, mixer),
        "vision_transformer": ("vit_base_patch16_224", 32, vit),
        "deit": ("deit_base_distilled_patch16_224", 32, vit),
        "beitv2": ("beitv2_base_patch16_224", 32, vit),
        "coat": ("coat_lite_tiny", 64, {"img_size": 64, "serial_depths": [1, 1, 1, 1]}),
        "deit3": ("deit3_base_patch16_224", 32, vit),
        "efficientformer": ("efficientformer_l1", 224, {"depths": (1, 1, 1, 2)}),
        "ese_vovnet19b_dw": ("ese_vovnet19b_dw", 64, {}),
        "gmixer_12_224": ("gmixer_12_224", 32, mixer),
        "gmlp_b16_224": ("gmlp_ti16_224", 32, mixer),
        "hardcorenas_a": ("hardcorenas_a", 64, {}),
        "hrnet_w18_small": ("hrnet_w18_small", 64, {}),
        "inception_v3": ("inception_v3", 107, {}),
        "mixer_b16_224": ("mixer_s16_224", 32, mixer),
        "skresnet18": ("skresnet18", 64, {"layers": [1, 1, 1, 1]}),
        "tnt_b_patch16_224": ("tnt_b_patch16_224", 32, {"img_size": 32, "depth": 2}),
        "wide_resnet50_2": ("wide_resnet50_2", 64, {"layers": (1, 1, 1, 1)}),
        "convit": ("convit_tiny", 32, {"img_size": 32, "depth": 3, "local_up_to_layer": 2}),
        "convnext": ("convnext_base", 32, {"depths": [1, 1, 1, 1], "dims": [8, 16, 24, 32]}),
        "vgg": ("vgg11", 32, {"mlp_ratio": 0.01}),
        "dpn": ("dpn68", 64, {"k_sec": (1, 2, 1, 1)}),
        "densenet": ("densenet121", 64, {"block_config": (2, 2, 2, 2)}),
        "rexnet": ("rexnet_100", 64, {}),
        "swin_transformer": (
            "swin_base_patch4_window7_224",
            56,
            {"img_size": 56, "embed_dim": 16, "depths": (2, 2), "num_heads": (2, 4)},
        ),
    }
    yield "convmixer", lambda: (find("timm.models.ConvMixer")(32, 2), {"x": images(28)})
    for name, (model, side, sizes) in table.items():
        yield name, partial(build, model, side, **sizes)
    for name, config in (
        ("eca_nfnet", "eca_nfnet_l0"),
        ("nf_ecaresnet101", "nf_ecaresnet101"),
        ("nf_regnet_b0", "nf_regnet_b0"),
        ("dm_nfnet", "dm_nfnet_f0"),
    ):
        yield name, partial(narrow, "nfnet", "NormFreeNet", config, depths=(1, 1, 1, 1))


def torchvision() -> Iterator[Case]:
    def build(path: str, side: int, *arguments: Any, **sizes: Any) -> Built:
        model = find(f"torchvision.models.{path}")(*arguments, num_classes=10, **sizes)
        return model, {"x": images(side)}

    def resnet(**sizes: Any) -> Built:
        block = find("torchvision.models.resnet.Bottleneck")
        return build("ResNet", 64, block, [1, 1, 1, 1], **sizes)

    def regnet() -> Built:
        blocks = find("torchvision.models.regnet.BlockParams").from_init_params(
            depth=5, w_0=16, w_a=12.0, w_m=2.1, group_width=8
        )
        return build("RegNet", 64, blocks)

    def convnext() -> Built:
        stage = find("torchvision.models.convnext.CNBlockConfig")
        stages = [stage(8, 16, 1), stage(16, None, 2)]
        return build("ConvNeXt", 32, stages, stochastic_depth_prob=0.3)

    def efficientnet_v2() -> Built:
        fused = find("torchvision.models.efficientnet.FusedMBConvConfig")
        plain = find("torchvision.models.efficientnet.MBConvConfig")
        stages = [fused(1, 3, 1, 8, 8, 2), fused(4, 3, 2, 8, 16, 2), plain(4, 3, 2, 16, 24, 2)]
        return build("EfficientNet", 32, stages, 0.2)

    whole = ("efficientnet_b0", "mobilenet_v2", "mobilenet_v3_small", "mnasnet0_5", "resnet18")
    for name in (*whole, "alexnet", "shufflenet_v2_x0_5", "squeezenet1_0"):
        yield name, partial(build, name, 64)
    no_aux = {"aux_logits": False, "init_weights": False}
    yield "googlenet", partial(build, "googlenet", 64, **no_aux)
    yield "inception_v3", partial(build, "inception_v3", 107, **no_aux)
    yield "densenet121", partial(build, "DenseNet", 64, 8, (2, 2, 2, 2), 16)
    yield "regnet_x_16gf", regnet
    yield "resnext50_32x4d", partial(resnet, groups=32, width_per_group=4)
    yield "wide_resnet50_2", partial(resnet, width_per_group=128)
    yield "vgg11", partial(build, "vgg11", 32, init_weights=False)
    yield "vit_b_16", partial(build, "VisionTransformer", 32, 32, 16, 2, 2, 32, 64)
    yield "convnext_base", convnext
    yield "swin_s", partial(build, "SwinTransformer", 56, [4, 4], 16, [2, 2], [2, 4], [7, 7])
    yield "efficientnet_v2_s", efficientnet_v2


def torchaudio() -> Iterator[Case]:
    def build(name: str, sizes: dict[str, Any], **inputs: Tensor) -> Built:
        return find(f"torchaudio.models.{name}")(**sizes), inputs

    def noise(*shape: int) -> Tensor:
        return torch.randn(BATCH, *shape)

    def full(length: int) -> Tensor:
        return torch.full((BATCH,), length)

    def wav2vec2() -> Built:
        convolutions = [(16, 10, 5), (16, 3, 2)]
        sizes = ("group_norm", convolutions, False, 32, 0, 16, 4, 2, 2, 0, 64, 0, 0, False, 0, None)
        return find("torchaudio.models.wav2vec2_model")(*sizes), {"waveforms": noise(400)}

    block = {"input_dim": 16, "num_heads": 2, "ffn_dim": 32, "num_layers": 2}
    sequences = {"input": noise(12, 16), "lengths": full(12)}
    conformer = block | {"depthwise_conv_kernel_size": 5}
    emformer = block | {"segment_length": 4, "right_context_length": 1}
    yield "conformer", partial(build, "Conformer", conformer, **sequences)
    yield "emformer", partial(build, "Emformer", emformer, **sequences)
    tasnet = {"enc_num_feats": 16, "msk_num_hidden_feats": 16, "msk_num_layers": 2}
    yield "convtasnet", partial(build, "ConvTasNet", tasnet, input=noise(1, 160))
    speech = {"n_feature": 8, "n_hidden": 16}
    yield "deepspeech", partial(build, "DeepSpeech", speech, x=noise(1, 10, 8))
    for kind, features, length in (("waveform", 1, 800), ("mfcc", 13, 10)):
        letter = {"input_type": kind, "num_features": features}
        yield f"wav2letter_{kind}", partial(build, "Wav2Letter", letter, x=noise(features, length))
    widths = dict.fromkeys(("n_classes", "n_rnn", "n_fc", "n_freq", "n_hidden", "n_output"), 16)
    wave = widths | {"upsample_scales": [2, 2], "hop_length": 4, "n_res_block": 2}
    sound = {"waveform": noise(1, 16), "specgram": noise(1, 16, 8)}
    yield "wavernn", partial(build, "WaveRNN", wave, **sound)
    text = {"tokens": torch.randint(20, (BATCH, 6)), "token_lengths": full(6)}
    mel = {"mel_specgram": noise(80, 4), "mel_specgram_lengths": full(4)}
    yield "tacotron", partial(build, "Tacotron2", {}, **text, **mel)
    yield "wav2vec2_base", wav2vec2
    yield "hubert_base", wav2vec2


def torchrec() -> Iterator[Case]:
    """Only the parts that take plain tensors are here; the others take a KeyedJaggedTensor."""

    def build(name: str, *sizes: Any, **shapes: tuple[int, ...]) -> Built:
        inputs = {key: torch.randn(BATCH, *shape) for key, shape in shapes.items()}
        return find(f"torchrec.models.{name}")(*sizes), inputs

    def jagged() -> Built:
        find("torchrec.KeyedJaggedTensor")
        raise NotImplementedError("its input is a KeyedJaggedTensor")

    yield "deepfm_densearch", partial(build, "deepfm.DenseArch", 8, 8, 8, features=(8,))
    yield "deepfm_overarch", partial(build, "deepfm.OverArch", 8, features=(8,))
    yield "dlrm_densearch", partial(build, "dlrm.DenseArch", 8, [8, 8], features=(8,))
    yield "dlrm_overarch", partial(build, "dlrm.OverArch", 8, [5, 1], features=(8,))
    pair = {"dense_features": (8,), "sparse_features": (2, 8)}
    yield "dlrm_interactionarch", partial(build, "dlrm.InteractionArch", 2, **pair)
    for name in ("interactionarch", "simpledeepfmnn", "sparsearch"):
        yield f"deepfm_{name}", jagged
    yield "dlrm", jagged
    yield "dlrm_sparsearch", jagged


def cases() -> Iterator[Case]:
    for library in (custom, diffusers, timm, torchaudio, torchrec, torchvision):
        yield from ((f"{library.__name__}_{name}", build) for name, build in library())
    yield from exported_transformers.cases()
