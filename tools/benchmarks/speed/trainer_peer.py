"""Usage: trainer_peer.py JOB FOLDER STEPS ORDER SCORES. Runs a job with Transformers' Trainer.

ORDER is a `train_sampling_strategy`. With SCORES at 1, it then scores the test file.
"""

import csv
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from full_rows import JOBS
from serving import Channel

Setup = dict[str, Any]


def banking77(folder: Path) -> tuple[Setup, Setup]:
    """Returns the Trainer's own arguments, and the recipe's TrainingArguments."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    splits = {}
    for split in ("train", "test"):
        with (folder / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            splits[split] = list(csv.DictReader(file))
    classes = sorted({row["category"] for row in splits["train"]})
    train, test = (
        [{**tokenizer(row["text"]), "labels": classes.index(row["category"])} for row in rows]
        for rows in splits.values()
    )

    def accuracy(found: transformers.EvalPrediction) -> dict[str, float]:
        return {"accuracy": float((found.predictions.argmax(1) == found.label_ids).mean())}

    classifier = transformers.AutoModelForSequenceClassification
    return {
        "model": classifier.from_pretrained(name, num_labels=len(classes)),
        "train_dataset": train,
        "eval_dataset": test,
        "data_collator": transformers.DataCollatorWithPadding(tokenizer),
        "compute_metrics": accuracy,
    }, {"learning_rate": 3e-4, "weight_decay": 0.01}


def gsm8k(folder: Path) -> tuple[Setup, Setup]:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def encode(line: str) -> dict[str, list[int]]:
        row = json.loads(line)
        turns = [{"role": "user", "content": row["question"]}]
        text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        prompt = tokenizer(text).input_ids
        answer = tokenizer(row["answer"] + tokenizer.eos_token).input_ids
        return {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}

    train, test = (
        list(map(encode, (folder / f"{split}.jsonl").read_text("utf-8").splitlines()))
        for split in ("train", "test")
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    return {
        "model": peft.get_peft_model(base, lora),
        "train_dataset": train,
        "eval_dataset": test,
        "data_collator": transformers.DataCollatorForSeq2Seq(tokenizer),
    }, {"learning_rate": 5e-4, "prediction_loss_only": True}


def main() -> None:
    channel = Channel()
    name, folder, steps, order, scores = sys.argv[1:]
    job = JOBS[name]
    parts, recipe = {"banking77": banking77, "gsm8k": gsm8k}[name](Path(folder))
    with tempfile.TemporaryDirectory() as output:
        arguments = transformers.TrainingArguments(
            output,
            max_steps=int(steps),
            warmup_steps=job.warmup * int(steps) // job.steps,
            train_sampling_strategy=order,
            per_device_train_batch_size=job.batch,
            per_device_eval_batch_size=job.batch,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=True,
            **recipe,
        )
        trainer = transformers.Trainer(args=arguments, **parts)
        seconds = trainer.train().metrics["train_runtime"]
        score = trainer.evaluate()[f"eval_{job.metric}"] if scores == "1" else None
    channel.reply({"seconds": seconds, "score": score})


if __name__ == "__main__":
    main()
