"""Checks every built-in metric against scikit-learn, at batch sizes 1, 7 and N.

Needs scikit-learn, scipy, safetensors and numpy.
"""

import argparse
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from scipy.special import softmax
from sklearn import metrics

TOLERANCE = 1e-12
SAMPLES = 200

Tensors = dict[str, Any]


def class_references(tensors: Tensors) -> dict[str, Any]:
    classes = tensors["logits"].shape[-1]
    counted = tensors["target"].ravel() >= 0
    target = tensors["target"].ravel()[counted]
    logits = tensors["logits"].reshape(-1, classes)[counted].astype(np.float64)
    predicted, chances, labels = logits.argmax(1), softmax(logits, axis=1), np.arange(classes)
    expected = {
        "accuracy {}": metrics.accuracy_score(target, predicted),
        "confusion_matrix {}": metrics.confusion_matrix(target, predicted, labels=labels),
        "perplexity {}": np.exp(metrics.log_loss(target, chances, labels=labels)),
    }
    for k in range(1, classes if classes > 2 else 0):
        expected[f"top_k {{ k: {k} }}"] = metrics.top_k_accuracy_score(
            target, logits, k=k, labels=labels
        )
    for average in ["macro", "micro", "weighted"] + ["binary"] * (classes == 2):
        option = f"{{ average: {average.upper()} }}"
        for name in ["precision", "recall", "f1"]:
            score = getattr(metrics, f"{name}_score")
            expected[f"{name} {option}"] = score(target, predicted, average=average)
        if classes == 2:
            expected[f"auroc {option}"] = metrics.roc_auc_score(target, chances[:, 1])
        elif len(set(target)) == classes:
            expected[f"auroc {option}"] = metrics.roc_auc_score(
                target, chances, multi_class="ovr", average=average
            )
    return expected


def regression_references(tensors: Tensors) -> dict[str, Any]:
    pair = [tensors[name].astype(np.float64) for name in ["target", "prediction"]]
    return {
        "rmse {}": metrics.root_mean_squared_error(*pair),
        "mae {}": metrics.mean_absolute_error(*pair),
        "r2 {}": metrics.r2_score(*pair),
    }


def make_cases() -> Iterator[tuple[str, Tensors]]:
    random = np.random.default_rng(0)

    def classified(classes: int, *shape: int) -> Tensors:
        target = random.choice(classes, shape, p=random.dirichlet([4] * classes))
        logits = random.normal(size=(*shape, classes)) + np.eye(classes)[target]
        return {"target": target, "logits": logits.astype(np.float32)}

    def regressed(target: Any) -> Tensors:
        noise = random.normal(size=target.shape).astype(target.dtype)
        return {"target": target, "prediction": target + noise / 2}

    yield "two classes", classified(2, SAMPLES)
    yield "ten classes", classified(10, SAMPLES)
    case = classified(2, SAMPLES)
    yield "two classes, tied", case | {"logits": case["logits"].round()}
    case = classified(4, SAMPLES)
    yield "four classes, tied", case | {"logits": case["logits"][random.choice(9, SAMPLES)]}
    case = classified(6, SAMPLES)
    case["target"] %= 4
    case["logits"][:, [0, 5]] = -9
    yield "absent classes", case | {"logits": case["logits"].round()}
    case = classified(7, SAMPLES, 5)
    case["target"][random.random((SAMPLES, 5)) < 0.4] = -100
    case["target"][3] = -100
    yield "padded tokens", case
    yield "one target", regressed(random.normal(size=(SAMPLES, 1)).astype(np.float32))
    yield "three targets", regressed(random.normal(size=(SAMPLES, 3)) * [1, 10, 1000])
    yield "offset of 1e9", regressed(random.normal(size=(SAMPLES, 2)) + 1e9)
    yield "constant target", regressed(np.full((SAMPLES, 1), 3.0))


def check(program: Path, name: str, tensors: Tensors, path: Path) -> bool:
    save_file(tensors, path)
    expected = (class_references if "logits" in tensors else regression_references)(tensors)
    gaps = []
    for batch_size in [1, 7, SAMPLES]:
        lines = subprocess.check_output([program, path, str(batch_size), *expected], text=True)
        for (metric, reference), line in zip(expected.items(), lines.splitlines(), strict=True):
            gaps.append(np.abs(np.array(line.split(), float) - np.ravel(reference)).max())
            if not gaps[-1] <= TOLERANCE:
                print(f"FAIL {name}, batch {batch_size}, {metric}: {line}against {reference}")
    print(f"{name}: {len(gaps)} results, largest difference {np.max(gaps):.1e}")
    return bool(np.max(gaps) <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built //tools/reference:measure_metrics")
    program = parser.parse_args().program.resolve()
    warnings.simplefilter("ignore")  # Of the absent classes.
    with tempfile.TemporaryDirectory() as work:
        path = Path(work) / "case.safetensors"
        results = [check(program, name, tensors, path) for name, tensors in make_cases()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
