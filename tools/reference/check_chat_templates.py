#!/usr/bin/env python3
"""Compares Sconce's rendering of chat templates with Jinja2's, as Transformers sets it up.

    ./bazelw build //tools/reference:run_tokenizer
    python tools/reference/check_chat_templates.py bazel-bin/tools/reference/run_tokenizer FILE...

Each file is a template; the package trl has many. A template that Sconce refuses is listed, and
one that gives another text fails. It needs transformers and jinja2.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": [2.5, "é"]}}}
SYSTEM = {"role": "system", "content": "Be brief.\n"}
USER = {"role": "user", "content": "  What is {{ 1 + 1 }}?\u00a0\n"}
ANSWER = {"role": "assistant", "content": '<think>\nIt\'s "easy".\n</think>\n\n2 🎉 '}
USE = [{"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "3"}]
CHATS = [[USER], [USER, ANSWER], [SYSTEM, USER, ANSWER, USER], [USER, ANSWER] * 2, [USER, *USE]]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "documents": None}


def expected(source: str, variables: dict[str, Any]) -> str | None:
    try:
        return str(_compile_jinja_template(source).render(**variables))
    except Exception:  # A template may raise anything.
        return None


def check(program: str, source: str) -> tuple[str, str]:
    cases = [
        (source, TOKENS | {"messages": chat, "add_generation_prompt": prompts})
        for chat in CHATS
        for prompts in (False, True)
    ]
    texts = json.loads(subprocess.check_output([program], input=json.dumps(cases).encode()))
    verdict = "same", ""
    for case, ours in zip(cases, texts, strict=True):
        theirs = expected(*case)
        if isinstance(ours, str) and ours != theirs:
            return "FAILED", f"{ours!r} for {theirs!r}"
        if not isinstance(ours, str) and theirs is not None:
            verdict = "refused", ours["error"]
    return verdict


def main() -> int:
    counts: Counter[str] = Counter()
    for path in map(Path, sys.argv[2:]):
        verdict, detail = check(sys.argv[1], path.read_text())
        counts[verdict] += 1
        print(f"{path.stem}: {verdict} {detail}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
