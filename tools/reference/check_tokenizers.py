#!/usr/bin/env python3
"""Compares Sconce's tokenizers with Hugging Face's in ids, decoding and speed.

    ./bazelw build //tools/reference:run_tokenizer
    python tools/reference/check_tokenizers.py bazel-bin/tools/reference/run_tokenizer \
        --texts=FILE... [--rounds=N] MODEL...

A model is a folder or a name on the hub. Tokenizers that are trained on the spot cover the parts
that those lack. Each line of a file is a text, and so are 20,000 random strings and each
character of Unicode. It needs tokenizers and transformers.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import tiny_tokenizers
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer

# Each range is as likely as another, so that the rare ones meet the usual ones.
RANGES = [(0x20, 0x7E)] * 4 + [(0, 0x20), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x1FFF)]
RANGES += [(0x2000, 0x33FF), (0x4E00, 0xD7FF), (0xE000, 0xFFFF), (0x1F300, 0x1FAFF)]
RANGES += [(0x10000, 0x1FFFF), (0x20000, 0x10FFFF)]
PIECES = [" ", "  ", "\n", "\r\n", "\t", "'s", "'LL", " the", "123", "\u200d", "\ufe0f", "Σ", "İ"]


def random_texts(added: list[str]) -> list[str]:
    draw = random.Random(0)

    def piece() -> str:
        if draw.random() < 0.3:
            return draw.choice(added if added and draw.random() < 0.1 else PIECES)
        return chr(draw.randint(*draw.choice(RANGES)))

    return ["".join(piece() for _ in range(draw.randint(0, 24))) for _ in range(20_000)]


def ours(program: Path, folder: Path, texts: list[str]) -> Any:
    return json.loads(subprocess.check_output([program, folder], input=json.dumps(texts).encode()))


def load(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def differences(program: Path, folder: Path, shared: list[str]) -> list[str]:
    theirs = load(folder)
    texts = shared + random_texts([t.content for t in theirs.get_added_tokens_decoder().values()])
    texts += [f"a{chr(c)}'s{chr(c)}." for c in range(0x33500) if not 0xD800 <= c < 0xE000]
    result = ours(program, folder, [*texts, "a", "b"])
    expected = [one.ids for one in theirs.encode_batch_fast(texts, add_special_tokens=False)]
    decoded = theirs.decode_batch(expected, skip_special_tokens=False)
    rows = zip(texts, expected, decoded, result["ids"], result["texts"], strict=False)
    faults = [f"{row[0]!a}: {row[1:]!a}" for row in rows if row[1:3] != row[3:]]
    parts = {-1: result["ids"][-2], -2: result["ids"][-1]}
    pair = [(token, kind) for piece, kind in result["pair"] for token in parts.get(piece, [piece])]
    both = theirs.encode("a", "b")
    return faults + ([] if pair == list(zip(both.ids, both.type_ids, strict=True)) else ["a pair"])


def speed(program: Path, folder: Path, texts: list[str], rounds: int) -> str:
    """Hugging Face's has every core and its fastest call. Both start with an empty cache."""
    ratios = []
    for _ in range(rounds):
        theirs = load(folder)
        start = time.perf_counter()
        theirs.encode_batch_fast(texts, add_special_tokens=False)
        ratios.append((time.perf_counter() - start) / ours(program, folder, texts)["seconds"])
    return f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}) times as fast"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--texts", type=Path, action="append", required=True)
    parser.add_argument("--rounds", type=int, default=0, help="of the benchmark")
    flags = parser.parse_intermixed_args()
    shared = [line for path in flags.texts for line in path.read_text().splitlines(keepends=True)]
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folders = {} if flags.rounds else tiny_tokenizers.write(Path(scratch), shared[::20], 1000)
        for name in flags.models:
            files = ["tokenizer*.json", "config.json", "vocab.txt", "*tokens*.json"]
            is_here = Path(name).is_dir()
            folders[name] = Path(name if is_here else snapshot_download(name, allow_patterns=files))
        for name, folder in folders.items():
            if flags.rounds:
                print(f"{name}: {speed(flags.program, folder, shared, flags.rounds)}", flush=True)
                continue
            faults = differences(flags.program, folder, shared)
            failed |= bool(faults)
            print(f"{name}: {len(faults)} differ", *sorted(faults, key=len)[:3], sep="\n  ")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
