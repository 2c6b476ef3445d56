"""Compares the zoo's transformers with Hugging Face Transformers'.

    python tools/reference/check_transformers.py bazel-bin/tools/reference/run_model [WORD...]

Words keep the checks whose names contain one of them. --published adds those that download
weights. The exit status is 1 if a check fails.
"""

import argparse
import copy
import dataclasses
import functools
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformer_cases import PRESETS, PUBLISHED, RANDOM, Case, Task

Tensors = dict[str, torch.Tensor]

IGNORED = -100
# For tensors that are zero but for rounding, such as the gradient of a key's bias.
ABSOLUTE_FLOOR = 1e-6


class Mismatch(Exception):
    """A check has failed."""


@dataclasses.dataclass(frozen=True)
class Driver:
    """Calls run_model, through files in a folder."""

    program: Path
    folder: Path

    def call(self, config: str, *flags: str) -> str:
        command = [str(self.program), f"--config={config}", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Mismatch(done.stderr.strip())
        return done.stdout

    def run(self, config: str, batch: Tensors, *flags: str) -> Tensors:
        inputs, outputs = self.folder / "batch.safetensors", self.folder / "out.safetensors"
        save_file({name: tensor.clone().contiguous() for name, tensor in batch.items()}, inputs)
        self.call(config, f"--batch={inputs}", f"--output={outputs}", *flags)
        return dict(load_file(outputs))

    def published_form(self, model: Any, name: str) -> tuple[Path, Tensors]:
        """Saves a model. Its files' names and layout may differ from its state_dict's."""
        model.save_pretrained(self.folder / name)
        return self.folder / name, dict(load_file(self.folder / name / "model.safetensors"))


def compare(name: str, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> float:
    """Returns the share of the allowed error that is used."""
    if ours.shape != theirs.shape:
        raise Mismatch(f"{name} has the shape {list(ours.shape)}, not {list(theirs.shape)}")
    error = float((ours - theirs).abs().max())
    allowed = tolerance * float(theirs.abs().max()) + ABSOLUTE_FLOOR
    if not error <= allowed:
        raise Mismatch(f"{name} is off by {error:.2g}, where {allowed:.2g} is allowed")
    return error / allowed


def make_batch(case: Case, config: Any, padded: bool) -> Tensors:
    if case.task == Task.IMAGES:
        size = case.image_size or (config.image_size, config.image_size)
        target = torch.randint(config.num_labels, (2,))
        return {"input": torch.randn(2, config.num_channels, *size), "target": target}
    shape = (3, 24)
    real = torch.ones(shape, dtype=torch.bool)
    if padded:
        real[1, 17:] = False
        # Transformers' BERT classifies by the first token, even if that is padding.
        real[2, slice(5) if config.model_type != "bert" else slice(9, None)] = False
    batch = {"input": torch.randint(1, config.vocab_size, shape) * real}
    if padded:
        batch["attention_mask"] = real.long()
    if padded and config.model_type == "bert":
        batch["token_type_ids"] = torch.randint(2, shape)
    if case.task == Task.CLASSES:
        batch["target"] = torch.randint(config.num_labels, shape[:1])
    elif case.task == Task.SPANS:
        batch["target"] = torch.randint(9, (3, 2))
    elif case.task == Task.SEQUENCES:
        batch["target"] = torch.randint(config.vocab_size, (3, 19))
        batch["target"][0, 12:] = IGNORED
    else:
        count = config.num_labels if case.task == Task.TAGS else config.vocab_size
        ignored = ~real | (torch.rand(shape) < 0.2)
        batch["target"] = torch.randint(count, shape).masked_fill(ignored, IGNORED)
    return batch


def run_reference(case: Case, model: Any, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the logits and the loss."""
    extra: dict[str, Any] = {k: v for k, v in batch.items() if k not in ("input", "target")}
    target = batch["target"]
    if case.task == Task.SPANS:
        first, last = target.unbind(1)
        out = model(batch["input"], start_positions=first, end_positions=last, **extra)
        return torch.stack([out.start_logits, out.end_logits], 1), out.loss
    if case.task == Task.NEXT_TOKENS:
        extra["shift_labels"] = target
    if case.task == Task.CLASSES and "attention_mask" in batch:
        # Sconce's classifiers count positions from the first real token.
        extra["position_ids"] = (batch["attention_mask"].cumsum(1) - 1).clamp_min(0)
    if case.image_size:
        extra["interpolate_pos_encoding"] = True
    out = model(batch["input"], labels=target, **extra)
    return out.logits, out.loss


def compare_outputs(
    case: Case, model: Any, batch: Tensors, ours: Tensors, tolerance: float
) -> tuple[float, torch.Tensor]:
    """Returns the largest share of the allowed error, and the reference's loss."""
    logits, loss = run_reference(case, model, batch)
    our_logits = ours["outputs/logits"]
    if case.task == Task.NEXT_TOKENS and "attention_mask" in batch:
        # Padding on the left sees no token at all, so its logits mean nothing.
        real = batch["attention_mask"].bool()
        our_logits, logits = our_logits[real], logits[real]
    used = compare("logits", our_logits, logits.detach(), tolerance)
    return max(used, compare("loss", ours["loss"], loss.detach(), tolerance)), loss


def published_gradients(model: Any, folder: Path) -> Tensors:
    """Returns them under the names and in the layout of the model's files."""
    holder = copy.deepcopy(model)
    for held, parameter in zip(holder.parameters(), model.parameters(), strict=True):
        held.data = parameter.grad
    holder.save_pretrained(folder)
    return dict(load_file(folder / "model.safetensors"))


def compare_gradients(driver: Driver, model: Any, ours: Tensors) -> float:
    theirs = published_gradients(model, driver.folder / "gradients")
    mine = {k.removeprefix("gradients/"): v for k, v in ours.items() if k.startswith("gradients/")}
    if missing := theirs.keys() - mine.keys():
        raise Mismatch(f"no gradients for {sorted(missing)}")
    for name in mine.keys() - theirs.keys():
        if not any(torch.equal(mine[name], mine[other]) for other in theirs):
            raise Mismatch(f"{name} is neither in the reference nor tied to what is")
    return max(compare(f"the gradient of {k}", mine[k], v, 1e-4) for k, v in theirs.items())


def check_random(case: Case, driver: Driver) -> str:
    model = case.reference().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.15)
    folder, _ = driver.published_form(model, "weights")
    used = 0.0
    for padded in (False,) if case.task == Task.IMAGES else (False, True):
        batch = make_batch(case, model.config, padded)
        ours = driver.run(case.config, batch, f"--weights={folder}")
        model.zero_grad()
        outputs_used, loss = compare_outputs(case, model, batch, ours, 1e-4)
        loss.backward()
        used = max(used, outputs_used, compare_gradients(driver, model, ours))
    # Its state_dict may have other names than its files. Mixtral's has other tensors.
    if model.config.model_type != "mixtral":
        torch.save(model.state_dict(), driver.folder / "state.pt")
        again = driver.run(case.config, batch, f"--weights={driver.folder / 'state.pt'}")
        compare("the state_dict's logits", again["outputs/logits"], ours["outputs/logits"], 0)
    return f"{used:.1%} of the tolerance"


def check_initial(case: Case, driver: Driver) -> str:
    """Each tensor starts with the reference's mean and deviation, within sampling error."""
    _, theirs = driver.published_form(case.reference(), "initial")
    ours = driver.run(case.config, {}, "--fresh_state")
    for name, tensor in theirs.items():
        slack = 6 * float(tensor.std()) / math.sqrt(tensor.numel())
        for statistic in (torch.mean, torch.std):
            mine, wanted = float(statistic(ours[name])), float(statistic(tensor))
            if abs(mine - wanted) > slack:
                raise Mismatch(f"{name}: {statistic.__name__} is {mine:.3g}, not {wanted:.3g}")
    return f"{len(theirs)} tensors"


def check_preset(case: Case, driver: Driver) -> str:
    with torch.device("meta"):
        model = case.reference()
    state = transformers.core_model_loading.revert_weight_conversion(model, model.state_dict())
    theirs = {
        name: list(tensor.shape)
        for name, tensor in state.items()
        if not name.endswith("coder.embed_tokens.weight")
    }
    lines = [line.split() for line in driver.call(case.config, "--list").splitlines()]
    ours = {name: [int(size) for size in sizes] for name, *sizes in lines}
    if different := [
        k for k in sorted(ours.keys() | theirs.keys()) if ours.get(k) != theirs.get(k)
    ]:
        raise Mismatch(
            f"{different[0]} is {ours.get(different[0])}, not {theirs.get(different[0])}"
        )
    # Loading compares what shapes cannot show, before it finds that there are no weights.
    model.config.save_pretrained(driver.folder / "bare")
    try:
        driver.call(case.config, "--list", f"--weights={driver.folder / 'bare'}")
    except Mismatch as error:
        if "bare/config.json" in str(error):
            raise
    return f"{model.num_parameters():,} parameters"


def greedy_tokens(case: Case, model: Any, folder: str, driver: Driver) -> str:
    count = 40
    prompt = torch.tensor([case.prompt])
    model.generation_config.eos_token_id = None
    theirs = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=count, do_sample=False
    )
    if model.config.is_encoder_decoder:
        theirs = theirs[:, 1:]
    config = case.config.removesuffix("}") + f"generate {{ tokens: {count} temperature: 0 }} }}"
    ours = driver.run(config, {"input": prompt}, f"--weights={folder}", "--predict")
    if not torch.equal(ours["predictions/tokens"], theirs):
        raise Mismatch(f"greedy tokens are {ours['predictions/tokens']}, not {theirs}")
    return f"; the same {count} greedy tokens"


def check_published(case: Case, driver: Driver) -> str:
    files = ["config.json", "model.safetensors"]
    folder = huggingface_hub.snapshot_download(case.name, allow_patterns=files)
    model = getattr(transformers, case.architecture).from_pretrained(folder, dtype=torch.float32)
    batch = make_batch(case, model.config, padded=True)
    ours = driver.run(case.config, batch, f"--weights={folder}")
    with torch.no_grad():
        used, _ = compare_outputs(case, model.eval(), batch, ours, 1e-3)
    tokens = greedy_tokens(case, model, folder, driver) if case.prompt else ""
    return f"{used:.1%} of the tolerance{tokens}"


def checks(published: bool) -> Iterator[tuple[str, Callable[[Driver], str]]]:
    groups = [
        ("random", check_random, RANDOM),
        ("initial", check_initial, RANDOM),
        ("preset", check_preset, PRESETS),
        ("published", check_published, PUBLISHED if published else []),
    ]
    for kind, check, cases in groups:
        for case in cases:
            yield f"{kind}/{case.name}", functools.partial(check, case)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", type=Path)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--published", action="store_true")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.utils.disable_progress_bars()
    passed = failed = 0
    for name, check in checks(arguments.published):
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            try:
                print(
                    f"ok    {name}: {check(Driver(arguments.run_model, Path(folder)))}", flush=True
                )
                passed += 1
            except Mismatch as error:
                print(f"FAIL  {name}: {error}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed, with Transformers {transformers.__version__}")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
