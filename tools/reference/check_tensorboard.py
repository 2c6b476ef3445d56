"""Reads every kind of logged value back with TensorBoard's own readers.

It checks a new run, the run resumed from an earlier step with torn files, and a reader that
watched it meanwhile. The CSV and JSON Lines files must hold the same steps.

Needs tensorboard, pillow, safetensors and numpy.
"""

import argparse
import csv
import io
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from PIL import Image
from safetensors.numpy import save_file
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.util.tensor_util import make_ndarray

STEPS = 9
LATE_NAME = '=late, "odd"'

Data = dict[str, Any]


def make_data(seed: int) -> Data:
    random = np.random.default_rng(seed)
    return {
        "values": random.normal(size=(STEPS + 1, 500)).astype(np.float32),
        "gray": random.random((STEPS + 1, 1, 5, 7), np.float32),
        "color": random.integers(0, 256, (STEPS + 1, 3, 5, 7), np.uint8),
        "clear": random.random((STEPS + 1, 4, 5, 7), np.float32),
    }


def open_reader(run: Path) -> Any:
    """The reader behind TensorBoard's dashboards, set to keep every value."""
    everything = dict.fromkeys(["scalars", "histograms", "images", "text"], 0)
    return plugin_event_accumulator.EventAccumulator(
        str(run / "tensorboard"), tensor_size_guidance=everything
    )


def check_values(reader: Any, data: Data, last: int) -> None:
    def read(tag: str, plugin: str, steps: range = range(1, last + 1)) -> list[tuple[int, Any]]:
        assert_equal(reader.SummaryMetadata(tag).plugin_data.plugin_name, plugin)
        events = reader.Tensors(tag)
        assert_equal([event.step for event in events], list(steps), tag)
        return [(event.step, make_ndarray(event.tensor_proto)) for event in events]

    for step, value in read("train/loss", "scalars"):
        assert_equal(value, data["values"][step, 0])
    for step, value in read(LATE_NAME, "scalars", range(3, last + 1, 3)):
        assert_equal(value, data["values"][step, 1])
    assert_equal(read("test/accuracy", "scalars", range(last, last + 1))[0][1], 0.75)
    for step, buckets in read("values", "histograms"):
        counts, edges = np.histogram(data["values"][step].astype(float), 30)
        assert_allclose(buckets, np.stack([edges[:-1], edges[1:], counts], 1), atol=1e-6)
    for step, text in read("note", "text"):
        assert_equal(text[0].decode(), f"é {step}")
    for tag in ["gray", "color", "clear"]:
        for step, (width, height, png) in read(tag, "images"):
            planes = data[tag][step]
            if planes.dtype != np.uint8:
                planes = (planes * 255).round()
            assert_equal((int(width), int(height)), (7, 5))
            pixels = np.atleast_3d(np.array(Image.open(io.BytesIO(png))))
            assert_array_equal(pixels, planes.transpose(1, 2, 0))


def check_hyperparameters(reader: Any, last: int) -> None:
    content = reader.PluginTagToContent(metadata.PLUGIN_NAME)
    start = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    assert_equal(start.hparams["model"].string_value, "sconce.mlp")
    assert_equal(start.hparams["model.hidden"].string_value, "[8, 4]")
    assert_equal(start.hparams["optimizer.lr"].number_value, 0.25)
    assert_equal(start.hparams["trainer.max_steps"].number_value, last)
    assert_equal(start.hparams["trainer.enable_progress_bar"].bool_value, True)
    end = metadata.parse_session_end_info_plugin_data(content[metadata.SESSION_END_INFO_TAG])
    assert_equal(end.status, api_pb2.STATUS_SUCCESS)


def check_run(run: Path, data: Data, last: int) -> None:
    reader = open_reader(run).Reload()
    check_values(reader, data, last)
    check_hyperparameters(reader, last)

    # With no purging, this reader shows what the file really holds.
    plain = event_accumulator.EventAccumulator(str(run / "tensorboard"), purge_orphaned_data=False)
    expected = [(step, float(data["values"][step, 0])) for step in range(1, last + 1)]
    assert_equal([(e.step, e.value) for e in plain.Reload().Scalars("train/loss")], expected)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert_equal([(line["step"], line["train/loss"]) for line in lines], expected)
    rows = list(csv.DictReader(io.StringIO((run / "metrics.csv").read_text())))
    assert_equal([(int(row["step"]), float(row["train/loss"])) for row in rows], expected)
    assert_equal(float(rows[2]["'" + LATE_NAME]), float(data["values"][3, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built //tools/reference:write_logs")
    program = parser.parse_args().program.resolve()
    with tempfile.TemporaryDirectory() as work:
        run = Path(work)

        def log(data: Data, start: int, stop: int) -> None:
            save_file(data, run / "data.safetensors")
            subprocess.check_call([program, run, run / "data.safetensors", str(start), str(stop)])

        first = make_data(0)
        log(first, 0, 7)
        check_run(run, first, 7)
        print("A new run reads back.")

        watcher = open_reader(run).Reload()
        for path in [run / "metrics.jsonl", run / "metrics.csv", *run.glob("tensorboard/*")]:
            path.write_bytes(path.read_bytes()[:-5])
        second = make_data(1)
        log(second, 4, STEPS)
        joined = {name: np.concatenate([first[name][:5], second[name][5:]]) for name in first}
        check_run(run, joined, STEPS)
        print("A resumed run reads back, each step once.")
        check_values(watcher.Reload(), joined, STEPS)
        print("A reader that watched the resume has each step once.")


if __name__ == "__main__":
    main()
