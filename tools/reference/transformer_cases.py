"""What check_transformers.py compares: each of our configs beside the reference's."""

import dataclasses
import enum
from typing import Any

import torch
import transformers


class Task(enum.Enum):
    """What a batch's "target" holds."""

    NEXT_TOKENS = enum.auto()
    MASKED_TOKENS = enum.auto()
    SEQUENCES = enum.auto()
    CLASSES = enum.auto()
    TAGS = enum.auto()
    SPANS = enum.auto()
    IMAGES = enum.auto()


TASKS = {
    "LMHeadModel": Task.NEXT_TOKENS,
    "ForCausalLM": Task.NEXT_TOKENS,
    "ForMaskedLM": Task.MASKED_TOKENS,
    "ForConditionalGeneration": Task.SEQUENCES,
    "ForSequenceClassification": Task.CLASSES,
    "ForTokenClassification": Task.TAGS,
    "ForQuestionAnswering": Task.SPANS,
    "ForImageClassification": Task.IMAGES,
}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    # The reference's class, and the arguments of its config.
    architecture: str
    arguments: dict[str, Any]
    # Of our config.
    fields: str
    # Set if the images are not of the model's own size.
    image_size: tuple[int, int] | None = None
    # If given, greedy generation is compared.
    prompt: tuple[int, ...] = ()

    @property
    def task(self) -> Task:
        return next(task for end, task in TASKS.items() if self.architecture.endswith(end))

    @property
    def config(self) -> str:
        family = getattr(transformers, self.architecture).config_class.model_type
        return f"[sconce.{family.replace('mistral', 'llama')}] {{ {self.fields} }}"

    def reference(self) -> Any:
        architecture = getattr(transformers, self.architecture)
        model = architecture(architecture.config_class(**self.arguments))
        if self.arguments.get("feed_forward_proj") == "gated-gelu":
            # Transformers 5 unties T5 1.1's output layer only when it loads one.
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
        return model

    def but(self, name: str, fields: str = "", architecture: str = "", **arguments: Any) -> "Case":
        return Case(
            name,
            architecture or self.architecture,
            self.arguments | arguments,
            f"{self.fields} {fields}",
        )


def sizes(layers: int, width: int, heads: int, inner: int, **others: Any) -> dict[str, Any]:
    """In the words of all the families but GPT-2 and T5."""
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": inner,
    } | others


def rope(theta: float, factor: float = 0, original: int = 8192) -> dict[str, Any]:
    if not factor:
        return {"rope_type": "default", "rope_theta": theta}
    return {
        "rope_type": "llama3",
        "rope_theta": theta,
        "factor": factor,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": original,
    }


def random_cases(width: int = 32) -> list[Case]:
    tiny = f"layers: 2 width: {width} heads: 4"
    text = f"{tiny} vocabulary_size: 50 context: 40"
    tokens = {"vocab_size": 50, "max_position_embeddings": 40, "bos_token_id": 1, "eos_token_id": 2}
    classifier = "head: SEQUENCE_CLASSIFICATION num_classes: 3"
    causal = f"{classifier} padding_token: 0"
    labels: dict[str, Any] = {"num_labels": 3, "pad_token_id": 0}
    gpt2 = Case(
        "gpt2", "GPT2LMHeadModel", {"n_layer": 2, "n_embd": width, "n_head": 4} | tokens, text
    )
    llama = Case("llama", "LlamaForCausalLM", sizes(2, width, 4, 3 * width) | tokens, text)
    mixtral = Case(
        "mixtral",
        "MixtralForCausalLM",
        llama.arguments | {"num_key_value_heads": 2, "num_local_experts": 4},
        f"{text} key_value_heads: 2",
    )
    bert = Case(
        "bert",
        "BertForMaskedLM",
        sizes(2, width, 4, 4 * width) | tokens,
        f"{text} padding_token: 0",
    )
    t5 = Case(
        "t5",
        "T5ForConditionalGeneration",
        t5_sizes(2, width, 4, 4 * width) | {"d_kv": width // 4, "vocab_size": 50},
        f"{tiny} vocabulary_size: 50",
    )
    vit = Case(
        "vit",
        "ViTForImageClassification",
        sizes(2, width, 4, 4 * width, image_size=12, patch_size=4, num_labels=5),
        f"{tiny} image_size: 12 num_classes: 5",
    )
    return [
        gpt2,
        gpt2.but(
            "gpt2_untied",
            "tie_embeddings: false activation: RELU feed_forward_width: 24 norm_epsilon: 0.01",
            tie_word_embeddings=False,
            activation_function="relu",
            n_inner=24,
            layer_norm_epsilon=0.01,
        ),
        gpt2.but("gpt2_classifier", causal, "GPT2ForSequenceClassification", **labels),
        llama,
        llama.but(
            "llama_grouped_scaled",
            "key_value_heads: 2 head_width: 16 tie_embeddings: true rope_theta: 100"
            " rope_scaling { factor: 8 original_context: 32 }",
            num_key_value_heads=2,
            head_dim=16,
            tie_word_embeddings=True,
            rope_parameters=rope(100.0, 8.0, 32),
        ),
        llama.but("llama_classifier", causal, "LlamaForSequenceClassification", **labels),
        llama.but(
            "mistral",
            "key_value_heads: 1 sliding_window: 5",
            "MistralForCausalLM",
            num_key_value_heads=1,
            sliding_window=5,
        ),
        mixtral.but(
            "mixtral", "balance_weight: 0.5", output_router_logits=True, router_aux_loss_coef=0.5
        ),
        mixtral.but(
            "mixtral_windowed",
            "balance_weight: 0 sliding_window: 7 experts_per_token: 3",
            sliding_window=7,
            num_experts_per_tok=3,
        ),
        mixtral.but(
            "mixtral_classifier",
            f"{causal} balance_weight: 0",
            "MixtralForSequenceClassification",
            **labels,
        ),
        bert,
        bert.but("bert_classifier", classifier, "BertForSequenceClassification", **labels),
        bert.but(
            "bert_tagger",
            "head: TOKEN_CLASSIFICATION num_classes: 3 activation: SILU",
            "BertForTokenClassification",
            hidden_act="silu",
            **labels,
        ),
        bert.but("bert_answers", "head: QUESTION_ANSWERING", "BertForQuestionAnswering"),
        t5,
        t5.but(
            "t5_gated",
            "feed_forward: GATED_GELU tie_embeddings: false decoder_layers: 3 head_width: 6"
            " distance_buckets: 8 max_distance: 16",
            feed_forward_proj="gated-gelu",
            tie_word_embeddings=False,
            num_decoder_layers=3,
            d_kv=6,
            relative_attention_num_buckets=8,
            relative_attention_max_distance=16,
        ),
        vit,
        dataclasses.replace(vit, name="vit_interpolated", image_size=(20, 8)),
    ]


def t5_sizes(layers: int, width: int, heads: int, inner: int) -> dict[str, Any]:
    return {
        "num_layers": layers,
        "d_model": width,
        "num_heads": heads,
        "d_ff": inner,
        "decoder_start_token_id": 0,
    }


def preset_cases() -> list[Case]:
    llama2 = {"rms_norm_eps": 1e-5}
    llama3 = llama2 | {"vocab_size": 128256, "num_key_value_heads": 8}
    tied = {"tie_word_embeddings": True}
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    smol = {"vocab_size": 49152, "num_key_value_heads": 3, "rope_parameters": rope(1e5)}
    presets: dict[str, dict[str, dict[str, Any]]] = {
        "GPT2LMHeadModel": {
            "SMALL": {},
            "MEDIUM": {"n_layer": 24, "n_embd": 1024, "n_head": 16},
            "LARGE": {"n_layer": 36, "n_embd": 1280, "n_head": 20},
            "XL": {"n_layer": 48, "n_embd": 1600, "n_head": 25},
        },
        "LlamaForCausalLM": {
            "LLAMA2_7B": llama2,
            "LLAMA2_13B": sizes(40, 5120, 40, 13824) | llama2,
            "LLAMA3_8B": sizes(32, 4096, 32, 14336, rope_parameters=rope(5e5)) | llama3,
            "LLAMA3_2_1B": sizes(16, 2048, 32, 8192, rope_parameters=rope(5e5, 32.0))
            | llama3
            | tied,
            "SMOLLM2_135M": sizes(30, 576, 9, 1536) | smol | llama2 | tied,
        },
        "MixtralForCausalLM": {"MIXTRAL_8X7B": {}, "MIXTRAL_8X22B": sizes(56, 6144, 48, 16384)},
        "BertForMaskedLM": {"BASE": {}, "LARGE": sizes(24, 1024, 16, 4096)},
        "T5ForConditionalGeneration": {
            "SMALL": {},
            "BASE": t5_sizes(12, 768, 12, 3072),
            "LARGE": t5_sizes(24, 1024, 16, 4096),
            "FLAN_SMALL": t5_sizes(8, 512, 6, 1024) | flan,
            "FLAN_BASE": t5_sizes(12, 768, 12, 2048) | flan,
        },
        "ViTForImageClassification": {
            "BASE_16": {},
            "BASE_32": {"patch_size": 32},
            "LARGE_16": sizes(24, 1024, 16, 4096),
            "HUGE_14": sizes(32, 1280, 16, 5120, patch_size=14),
        },
    }
    cases = []
    for architecture, named in presets.items():
        classes = "num_classes: 2" if architecture.startswith("ViT") else ""
        for preset, arguments in named.items():
            fields = f"preset: {preset} {classes}"
            cases.append(Case(f"{architecture}/{preset}", architecture, arguments, fields))
    return cases


RANDOM = random_cases()
PRESETS = preset_cases()

T5_PROMPT = (13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1)
PUBLISHED = [
    Case(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        {},
        "preset: BASE_16 num_classes: 1000",
    ),
    Case("openai-community/gpt2", "GPT2LMHeadModel", {}, "preset: SMALL", prompt=(464, 3290, 318)),
    Case("google-bert/bert-base-uncased", "BertForMaskedLM", {}, "preset: BASE"),
    Case("google-t5/t5-small", "T5ForConditionalGeneration", {}, "preset: SMALL", prompt=T5_PROMPT),
    Case("google/flan-t5-small", "T5ForConditionalGeneration", {}, "preset: FLAN_SMALL"),
    Case(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "LlamaForCausalLM",
        {},
        "preset: SMOLLM2_135M",
        prompt=(504, 2767, 314),
    ),
]
