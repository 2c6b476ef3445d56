#!/usr/bin/env python3
"""Checks that published models predict, tune and come back as in Transformers, timm and PEFT.

    ./bazelw build //tools:train //tools/reference:run_saved
    python tools/reference/check_pretrained.py bazel-bin/tools [--hub] [--run=RUN]... [--only=WORD]

Tiny models of each architecture are always checked. --hub adds models that are downloaded, and
--run a finished run on text. It needs transformers, peft, timm and scikit-learn's two photographs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peft
import timm
import tiny_pretrained
import tiny_tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_images

TOLERANCE = 1e-4
TEXTS = ["the cat sat on the mat", "What is 17 + 25?", "a dog", "Angela Merkel is not in Paris"]
ROWS = [
    {"text": text, "pair": other, "label": f"c{i % 2}", "score": 100 + i / 2, "answer": other}
    | {"words": text.split(), "tags": ["ab"[len(word) % 2] for word in text.split()]}
    for i, (text, other) in enumerate(zip(TEXTS, TEXTS[::-1], strict=True))
]
TASKS = {
    "classes": ["data.text=text", "data.text_pair=pair", "data.target=label"],
    "quantity": ["data.text=text", "data.target=score"],
    "words": ["data.text=words", "data.target=tags"],
    "documents": ["data.text=text"],
    "chat": ["data.user=text", "data.assistant=answer"],
}
SETTINGS = ["data.val_fraction=0", "data.test_fraction=0", "trainer.max_steps=3"]


class Checks:
    def __init__(self, tools: Path, folder: Path) -> None:
        self.tools, self.folder = tools, folder
        self.rows = folder / "rows.jsonl"
        self.rows.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
        self.photos = folder / "photos"
        for i, pixels in enumerate(load_sample_images().images):
            (self.photos / f"c{i}").mkdir(parents=True)
            Image.fromarray(pixels).save(self.photos / f"c{i}/photo.png")

    def new(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def train(self, *arguments: str) -> str:
        return subprocess.check_output(
            [self.tools / "train", *arguments], stderr=subprocess.PIPE, text=True
        )

    def start(self, name: str, data: str = "text_table") -> list[str]:
        path = self.photos if data == "images" else self.rows
        model = f"model={{pretrained {{name: '{name}'}}}}"
        return [model, f"data={{{data} {{path: '{path}'}}}}", "optimizer={adamw {lr: 0.003}}"]

    def predict(self, *arguments: str) -> np.ndarray:
        self.train("predict", *arguments, f"--output={self.folder}/out.npy")
        return np.load(self.folder / "out.npy")

    def answer(self, *arguments: str) -> Any:
        output = self.folder / "out.jsonl"
        most = ["model.generate.tokens=24", f"--output={output}"]
        self.train("predict", *arguments, f"data.prompt={TEXTS[1]}", *most)
        return json.loads(output.read_text())

    def export(self, run: Path, kind: str) -> Path:
        folder = self.new()
        self.train("export", f"--run_dir={run}", f"--output={folder}", f"--format={kind}")
        return folder

    def logits(self, run: Path, config: Any, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Returns the run's own, without merging its adapters."""
        save_file(batch, self.folder / "in.safetensors")
        files = [self.folder / f"{end}.safetensors" for end in ("in", "out")]
        subprocess.run([self.tools / "reference/run_saved", run, *files], check=True)
        outputs = load_file(self.folder / "out.safetensors")
        return outputs["prediction" if config.problem_type == "regression" else "logits"]

    def comes_back(self, run: Path) -> float:
        folder = self.export(run, "transformers")
        model = load(folder)
        tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[1], return_tensors="pt")
        ids = tokens["input_ids"]
        more = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        ours = self.logits(run, model.config, {"input": ids, "decoder_input": ids.clone()})
        models = [model]
        config = (run / "config.txtpb").read_text()
        if "lora {" in config and model.config.model_type != "mixtral":
            adapter = self.export(run, "peft")
            name = json.loads((adapter / "adapter_config.json").read_text())
            heads = {"num_labels": model.config.num_labels, "ignore_mismatched_sizes": True}
            base = type(model).from_pretrained(
                name["base_model_name_or_path"], dtype=torch.float32, **heads
            )
            models.append(peft.PeftModel.from_pretrained(base, adapter).eval())
        if "assistant:" in config:
            answers = [self.answer(f"--run_dir={run}")["tokens"], greedy(folder, model)]
            assert answers[0] == answers[1], answers
        return max(gap(ours, one(input_ids=ids, **more).logits) for one in models)

    def tune(self, name: str, task: str, lora: bool) -> float:
        run = self.new()
        more = ["model.lora={rank: 2}"] if lora else []
        self.train(*self.start(name), *TASKS[task], *SETTINGS, *more, f"--run_dir={run}")
        return self.comes_back(run)

    def classifies(self, name: str, pair: bool = False) -> float:
        more = ["data.text_pair=pair"] if pair else []
        ours = self.predict(*self.start(name), "data.text=text", *more)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        batch = tokenizer(TEXTS, TEXTS[::-1] if pair else None, padding=True, return_tensors="pt")
        logits = load(name)(**batch).logits
        return gap(ours, logits if logits.shape[1] == 1 else logits.softmax(1))

    def writes(self, name: str) -> float:
        ours = self.answer(*self.start(name))["tokens"]
        return float(ours != greedy(name, load(name)))

    def sees(self, name: str) -> float:
        run = self.new()
        self.train(*self.start(name, "images"), *SETTINGS, "optimizer.lr=1e-5", f"--run_dir={run}")
        photos = [Image.open(path) for path in sorted(self.photos.glob("*/*"))]
        return max(
            gap(self.predict(*self.start(name, "images")), classes_of(name, photos)),
            gap(
                self.predict(f"--run_dir={run}"),
                classes_of(self.export(run, "transformers"), photos),
            ),
        )


def gap(ours: Any, theirs: torch.Tensor) -> float:
    return float((torch.as_tensor(ours) - theirs).abs().max() / theirs.abs().max().clamp(min=1))


def load(name: str | Path) -> Any:
    architecture = getattr(
        transformers, transformers.AutoConfig.from_pretrained(name).architectures[0]
    )
    model, report = architecture.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    assert isinstance(name, str) or not report["unexpected_keys"], report
    return model.eval()


def greedy(name: str | Path, model: Any) -> list[int]:
    # AutoTokenizer would read a tiny model's tokenizer as its family's published kind.
    reader = "PreTrainedTokenizerFast" if model.config.vocab_size < 100 else "AutoTokenizer"
    tokenizer = getattr(transformers, reader).from_pretrained(name)
    chat = [{"role": "user", "content": TEXTS[1]}]
    if tokenizer.chat_template and not model.config.is_encoder_decoder:
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        prompt = tokenizer(TEXTS[1], return_tensors="pt")
    tokens = prompt["input_ids"]
    ids = model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=24)
    return list(ids[0, int(model.config.is_encoder_decoder) :].tolist())


def classes_of(name: str | Path, photos: list[Any]) -> torch.Tensor:
    if isinstance(name, Path):
        is_timm = "architecture" in json.loads((name / "config.json").read_text())
    else:
        is_timm = name.startswith("timm/")
    if is_timm:
        model = timm.create_model(
            f"{'local-dir' if isinstance(name, Path) else 'hf-hub'}:{name}", True
        )
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model.eval()(torch.stack([transform(photo) for photo in photos])).softmax(1)
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return load(name)(**processor(photos, return_tensors="pt")).logits.softmax(1)


def cases(checks: Checks, flags: argparse.Namespace) -> Iterator[tuple[str, Callable[[], float]]]:
    tokenizer = tiny_tokenizers.write(checks.folder, TEXTS, 60)["unigram"] / "tokenizer.json"
    size = len(transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer)))
    for name, model in tiny_pretrained.models(size):
        folder = checks.new()
        model.save_pretrained(folder)
        tiny_pretrained.add_tokenizer(folder, tokenizer)
        tasks = (
            ["classes", "quantity", "words", "documents"] if "bert" in name.lower() else ["chat"]
        )
        tasks += ["classes", "documents"] if "Qwen" in name or "GPT" in name else []
        for task in ["classes"] if "Classification" in name else tasks:
            for lora in (False, True):
                yield (
                    f"{name}, {task}{', LoRA' * lora}",
                    partial(checks.tune, str(folder), task, lora),
                )
    if flags.hub:
        for name in (
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "cross-encoder/ms-marco-MiniLM-L6-v2",
        ):
            yield name, partial(checks.classifies, name, pair="cross" in name)
        for name in (
            "distilbert/distilgpt2",
            "google/flan-t5-small",
            "google-t5/t5-small",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
        ):
            yield name, partial(checks.writes, name)
        for name in ("microsoft/resnet-50", "timm/resnet18.a1_in1k", "google/vit-base-patch16-224"):
            yield name, partial(checks.sees, name)
        yield (
            "FacebookAI/roberta-base",
            partial(checks.tune, "FacebookAI/roberta-base", "words", True),
        )
    for run in flags.run or []:
        yield str(run), partial(checks.comes_back, run)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--hub", action="store_true")
    parser.add_argument("--run", type=Path, action="append")
    parser.add_argument("--only", action="append", metavar="WORD")
    flags = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, check in cases(Checks(flags.tools, Path(folder)), flags):
            if flags.only and not any(word in name for word in flags.only):
                continue
            try:
                worst = check()
                detail = f"{worst:.1e}"
            except Exception as error:  # Each library fails in its own way.
                worst, detail = np.inf, getattr(error, "stderr", None) or repr(error)
            failed += not worst <= TOLERANCE
            print(f"{name}: {'passed' if worst <= TOLERANCE else 'FAILED'}: {detail}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
