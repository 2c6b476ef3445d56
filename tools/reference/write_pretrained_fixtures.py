#!/usr/bin/env python3
"""Writes the tokenizers and models that the tests of published models read, with their results.

python tools/reference/write_pretrained_fixtures.py
"""

import json
from pathlib import Path

import pyarrow
import tiny_pretrained
import tiny_tokenizers
import torch
from pyarrow import parquet
from safetensors.torch import save_file
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ["the cat sat on the mat", "a dog's not a cat, is it?", "user assistant 12 + 345"]
TEXTS = ["", " The  cat\n\tsat. ", "é́ﬁİΣ 猫🙂 I'LL 1234", "a<s>b </s> [x] zz azz", "\x00x\u200bte"]


def write_tokenizers(root: Path) -> None:
    root.mkdir(exist_ok=True)
    for folder in tiny_tokenizers.write(root, CORPUS, 40).values():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
        decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
        cases = list(zip(TEXTS, ids, decoded, strict=True))
        (folder / "expected.json").write_text(json.dumps(cases) + "\n")


def write_models(root: Path) -> None:
    tokens = torch.tensor([[2, 9, 1, 7, 5, 11, 4, 3], [2, 6, 8, 10, 3, 1, 1, 1]])
    mask = torch.arange(8) < torch.tensor([[8], [5]])
    expected = {"input": tokens, "attention_mask": mask.long()}
    for name, model in tiny_pretrained.models(12):
        model.save_pretrained(root / name)
        if name.endswith("MaskedLM"):
            (root / name / "vocab.txt").write_text("[UNK]\n[MASK]\n")
        more = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
        expected[name] = model(input_ids=tokens, attention_mask=mask, **more).logits.detach()
    save_file(expected, root / "expected.safetensors")


if __name__ == "__main__":
    write_tokenizers(ROOT / "trainer/data/tokenizer/testdata")
    write_models(ROOT / "modules/pretrained/testdata")
    chats = ROOT / "trainer/data/text_table/testdata/chats.parquet"
    chats.parent.mkdir(exist_ok=True)
    turns = [{"role": "user", "content": "a", "n": 1}, {"role": "assistant", "content": " yes "}]
    parquet.write_table(pyarrow.table({"id": [1], "messages": [turns]}), chats)
