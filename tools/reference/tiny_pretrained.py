"""Tiny models of each architecture that [sconce.pretrained] takes, as Transformers saves them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

USUAL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEXT = USUAL | {"max_position_embeddings": 66, "pad_token_id": 1, "bos_token_id": 2}
CAUSAL = TEXT | {"num_key_value_heads": 1, "eos_token_id": 3}
T5 = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "eos_token_id": 3}
T5 |= {"pad_token_id": 1, "decoder_start_token_id": 1}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "BertForMaskedLM": TEXT,
    "RobertaForMaskedLM": TEXT,
    "XLMRobertaForSequenceClassification": TEXT | {"num_labels": 3},
    "DistilBertForSequenceClassification": TEXT | {"hidden_dim": 8, "num_labels": 3},
    "DistilBertForMaskedLM": TEXT | {"hidden_dim": 8},
    "GPT2LMHeadModel": TEXT | {"n_inner": 8, "eos_token_id": 3},
    "LlamaForSequenceClassification": CAUSAL | {"num_labels": 3},
    "MistralForCausalLM": CAUSAL | {"sliding_window": 5},
    "MixtralForCausalLM": CAUSAL | {"num_local_experts": 3},
    "Qwen2ForCausalLM": CAUSAL | {"tie_word_embeddings": True},
    "Qwen3ForCausalLM": CAUSAL | {"head_dim": 6},
    "T5ForConditionalGeneration": T5,
    "MT5ForConditionalGeneration": T5,
}
CHAT = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def models(vocabulary_size: int) -> Iterator[tuple[str, Any]]:
    for name, arguments in ARGUMENTS.items():
        torch.manual_seed(0)
        architecture = getattr(transformers, name)
        model = architecture(architecture.config_class(vocab_size=vocabulary_size, **arguments))
        # Small weights, and biases of zero, would hide a mistake.
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.5)
        yield name, model.eval()


def add_tokenizer(folder: Path, tokenizer: Path) -> None:
    (folder / "tokenizer.json").write_bytes(tokenizer.read_bytes())
    config = {"eos_token": "</s>", "pad_token": "<pad>", "chat_template": CHAT}
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
