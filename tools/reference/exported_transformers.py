"""The models of ColossalAI's test zoo that Transformers defines, with tiny configs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

Built = tuple[nn.Module, dict[str, Any]]
BATCH, LENGTH, WORDS = 4, 6, 50
WIDTHS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
BLOCK = WIDTHS | {"intermediate_size": 64}
TEXT = BLOCK | {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
VISION = BLOCK | {"image_size": 32, "patch_size": 16}
WHISPER = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 8, "decoder_start_token_id": 1}
for half in ("encoder", "decoder"):
    WHISPER |= {f"{half}_layers": 2, f"{half}_attention_heads": 4, f"{half}_ffn_dim": 64}
IDS = {key: value for key, value in TEXT.items() if key not in BLOCK}

# A family's prefix in class names, and its config.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "albert": ("Albert", TEXT | {"embedding_size": 16}),
    "bert": ("Bert", TEXT),
    "bloom": ("Bloom", IDS | WIDTHS),
    "command": ("Cohere", GROUPED),
    "falcon": ("Falcon", IDS | WIDTHS),
    "gpt": ("GPT2", IDS | WIDTHS | {"n_positions": 16}),
    "gptj": ("GPTJ", IDS | WIDTHS | {"n_positions": 16, "rotary_dim": 4}),
    "llama": ("Llama", GROUPED),
    "mistral": ("Mistral", GROUPED),
    "mixtral": ("Mixtral", GROUPED | {"experts_implementation": "batched_mm"}),
    "opt": ("OPT", IDS | WIDTHS | {"ffn_dim": 64, "word_embed_proj_dim": 32}),
    "qwen2": ("Qwen2", GROUPED),
    "qwen3": ("Qwen3", GROUPED),
    "t5": ("T5", IDS | WIDTHS | {"d_kv": 8, "d_ff": 64, "num_decoder_layers": 2}),
    "vit": ("ViT", VISION),
    "whisper": ("Whisper", IDS | WHISPER),
}
FAMILIES["t5"][1]["decoder_start_token_id"] = 0

# The end of a model's name in the zoo, and the end of its class's.
HEADS = {
    "": "Model",
    "_for_pretraining": "ForPreTraining",
    "_for_masked_lm": "ForMaskedLM",
    "_for_causal_lm": "ForCausalLM",
    "_for_sequence_classification": "ForSequenceClassification",
    "_for_token_classification": "ForTokenClassification",
    "_for_question_answering": "ForQuestionAnswering",
    "_for_multiple_choice": "ForMultipleChoice",
    "_for_conditional_generation": "ForConditionalGeneration",
}
TASKS = ("_for_sequence_classification", "_for_token_classification", "_for_question_answering")
DECODER = ("", "_for_causal_lm", TASKS[0])
ENCODER = ("", "_for_pretraining", "_for_masked_lm", *TASKS)
USUAL = {
    "albert": (*ENCODER, "_for_multiple_choice"),
    "bert": ENCODER,
    "bloom": ("", "_for_causal_lm", *TASKS),
    "command": DECODER[:2],
    "falcon": ("", "_for_causal_lm", *TASKS),
    "gpt": ("", *TASKS),
    "gptj": ("", TASKS[0], TASKS[2]),
    "llama": DECODER,
    "mistral": DECODER,
    "mixtral": ("",),
    "opt": (*DECODER[:2], TASKS[2]),
    "qwen2": DECODER,
    "qwen3": DECODER,
    "t5": ("", "_for_conditional_generation", TASKS[1]),
    "vit": ("",),
    "whisper": ("", "_for_conditional_generation"),
}
UNUSUAL = {
    "bert_lm_head_model": "LMHeadModel",
    "bert_for_next_sentence": "ForNextSentencePrediction",
    "bert_for_mcq": "ForMultipleChoice",
    "gpt_lm": "LMHeadModel",
    "gpt_double_heads": "DoubleHeadsModel",
    "gptj_lm": "ForCausalLM",
    "t5_encoder_model": "EncoderModel",
    "vit_for_masked_image_modeling": "ForMaskedImageModeling",
    "vit_for_image_classification": "ForImageClassification",
    "whisper_for_audio_classification": "ForAudioClassification",
}


def tokens(*shape: int) -> Tensor:
    return torch.randint(3, WORDS, (BATCH, *shape, LENGTH))


def bits(*shape: int) -> Tensor:
    return torch.randint(2, (BATCH, *shape))


def text(*shape: int) -> dict[str, Any]:
    mask = torch.ones(BATCH, *shape, LENGTH, dtype=torch.long)
    mask[0, ..., -2:] = 0
    return {"input_ids": tokens(*shape) * mask, "attention_mask": mask}


def pixels() -> dict[str, Any]:
    return {"pixel_values": torch.randn(BATCH, 3, 32, 32)}


def targets(family: str, head: str) -> dict[str, Tensor]:
    if head == "ForQuestionAnswering":
        return {"start_positions": bits(), "end_positions": bits() + 2}
    if head == "ForPreTraining":
        second = "sentence_order_label" if family == "albert" else "next_sentence_label"
        return {"labels": tokens(), second: bits()}
    if head == "ForMaskedImageModeling":
        return {"bool_masked_pos": bits(4).bool()}
    if head == "ForTokenClassification":
        return {"labels": bits(LENGTH)}
    if "LM" in head or head in ("ForConditionalGeneration", "DoubleHeadsModel"):
        return {"labels": tokens()}
    if head == "Model" and family in ("t5", "whisper"):
        return {"decoder_input_ids": tokens()}
    return {} if head.endswith("Model") else {"labels": bits()}


def create(name: str, config: Any) -> nn.Module:
    config.use_cache = False
    model: nn.Module = getattr(transformers, name)(config)
    return model


def build(family: str, head: str) -> Built:
    prefix, sizes = FAMILIES[family]
    config = getattr(transformers, f"{prefix}Config")(**sizes)
    config.is_decoder = family == "bert" and head == "LMHeadModel"
    inputs = text(2) if head == "ForMultipleChoice" else text()
    if family == "vit":
        inputs = pixels()
    elif family == "whisper":
        inputs = {"input_features": torch.randn(BATCH, 8, 16)}
    return create(prefix + head, config), inputs | targets(family, head)


def clip(part: str) -> Built:
    config = transformers.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=16)
    if part == "Text":
        return create("CLIPTextModel", config.text_config), text()
    if part == "Vision":
        return create("CLIPVisionModel", config.vision_config), pixels()
    return create("CLIPModel", config), text() | pixels()


def blip2(head: str) -> Built:
    config = transformers.Blip2Config(
        vision_config=VISION | {"initializer_range": 0.02},
        qformer_config=TEXT,
        text_config=FAMILIES["opt"][1] | {"model_type": "opt", "use_cache": False},
        num_query_tokens=2,
        image_token_index=1,
    )
    inputs = text()
    inputs["input_ids"][:, :2] = 1
    return create(f"Blip2{head}", config), pixels() | inputs | {"labels": tokens()}


def sam() -> Built:
    vision = VISION | {"output_channels": 32, "mlp_dim": 64, "num_pos_feats": 16}
    config = transformers.SamConfig(
        vision_config=vision | {"window_size": 2, "global_attn_indexes": [1]},
        prompt_encoder_config={"hidden_size": 32, "image_size": 32, "patch_size": 16},
        mask_decoder_config=WIDTHS | {"mlp_dim": 64, "iou_head_hidden_dim": 32},
    )
    return create("SamModel", config), pixels() | {"input_points": torch.rand(BATCH, 1, 1, 2) * 32}


def remote_code() -> Built:
    raise NotImplementedError("Transformers lacks it; it is code on a model's own page")


def cases() -> Iterator[tuple[str, Callable[[], Built]]]:
    for family, heads in USUAL.items():
        for head in heads:
            yield f"transformers_{family}{head}", partial(build, family, HEADS[head])
    for name, head in UNUSUAL.items():
        yield f"transformers_{name}", partial(build, name.split("_")[0], head)
    yield "transformers_blip2", partial(blip2, "Model")
    yield "transformers_blip2_conditional_generation", partial(blip2, "ForConditionalGeneration")
    yield "transformers_sam", sam
    yield "transformers_chatglm_for_conditional_generation", remote_code
    yield "transformers_deepseek", remote_code
    yield "diffusers_clip_model", partial(clip, "")
    yield "diffusers_clip_text_model", partial(clip, "Text")
    yield "diffusers_clip_vision_model", partial(clip, "Vision")
