"""Trains against a real MLflow server on loopback, and reads the run back with MLflow's client.

The run is stopped by a signal, killed past its last checkpoint, resumed while the server is down,
and resumed again with a changed config. MLflow must then hold one run, equal to metrics.jsonl.

Needs mlflow.
"""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from mlflow import MlflowClient
from numpy.testing import assert_equal

EXPERIMENT = "digits & more/é"
SECRET = "not-for-any-file"


def wait_for(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    while not condition():
        assert_equal(process.poll(), None, f"{process.args!r} ended early")
        time.sleep(0.1)


@contextlib.contextmanager
def started(command: list[str], work: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Kills the process and its children at the end."""
    with subprocess.Popen(command, cwd=work, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def check(program: Path, work: Path, client: MlflowClient, dead_uri: str) -> None:
    run_dir = work / "first"
    command = [
        str(program),
        f"--run_dir={run_dir}",
        "trainer.logger=[jsonl, mlflow]",
        "trainer.enable_progress_bar=false",
        "trainer.max_epochs=1000000",
        "trainer.check_val_every_n_epoch=20",
        "trainer.log_every_n_steps=200",
        "metrics=[{f1 {name: 'f1_é'}}]",
    ]

    def run_id() -> str:
        return (run_dir / "mlflow_run_id").read_text().strip()

    def lines(name: str = "metrics.jsonl") -> list[dict[str, float]]:
        return [json.loads(line) for line in (run_dir / name).read_text().splitlines()]

    def history(key: str) -> list[tuple[int, float]]:
        return sorted((m.step, m.value) for m in client.get_metric_history(run_id(), key))

    with started(command, work) as train:
        wait_for(lambda: (run_dir / "mlflow_run_id").exists() and history("train/loss"), train)
        train.terminate()
        train.wait()
    assert_equal(client.get_run(run_id()).info.status, "KILLED")
    print("A signal leaves the run KILLED.")

    stopped_at = history("train/loss")[-1][0]
    rarely_saving = ["checkpoint.every_n_steps=1000000000", "checkpoint.top_k=0"]
    with started([*command, *rarely_saving], work) as train:
        wait_for(lambda: history("train/loss")[-1][0] > stopped_at, train)
    assert_equal(client.get_run(run_id()).info.status, "RUNNING")

    last = int(lines()[-1]["step"]) // 200 * 200 + 1000
    subprocess.check_call(
        [*command, f"trainer.max_steps={last}"], env=os.environ | {"MLFLOW_TRACKING_URI": dead_uri}
    )
    print("The run finishes while the server is down.")

    subprocess.check_call([*command, f"trainer.max_steps={last + 1000}", "trainer.max_epochs=9999"])
    (run,) = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    assert_equal((run.info.run_name, run.info.status), ("first", "FINISHED"))
    for name in {name for line in lines() for name in line} - {"step"}:
        expected = [(line["step"], line[name]) for line in lines() if name in line]
        assert_equal(history(name.replace("é", "_c3_a9")), expected, name)
    summary = json.loads((run_dir / "summary.json").read_text())
    assert_equal(run.data.metrics["test/accuracy"], summary["metrics"]["test/accuracy"])
    speed = "speed/samples_per_second"
    assert_equal(run.data.metrics[speed], lines("speed.jsonl")[-1][speed])
    assert_equal(run.data.params["optimizer.lr"], "0.003")
    assert_equal(run.data.params["metrics.0"], "sconce.f1")
    assert_equal(run.data.params["trainer.max_epochs"], "1000000")
    assert_equal(run.data.tags[f"from_step_{last}/trainer.max_epochs"], "9999")
    print(f"One MLflow run holds all {len(lines())} lines of four starts, each once.")

    files = [path for path in run_dir.rglob("*") if path.is_file()]
    assert_equal([path for path in files if SECRET.encode() in path.read_bytes()], [])
    print("No file holds a credential.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built //tools:train")
    program = parser.parse_args().program.resolve()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        del os.environ[name]
    os.environ |= {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}",
        "MLFLOW_TRACKING_TOKEN": SECRET,
        "MLFLOW_EXPERIMENT_NAME": EXPERIMENT,
        "no_proxy": "*",
    }
    serve = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    serve += ["--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]
    serve += ["--uvicorn-opts=--log-level warning"]
    with (
        tempfile.TemporaryDirectory() as work,
        started(serve, Path(work)) as server,
        socket.socket() as dead,
    ):
        dead.bind(("127.0.0.1", 0))
        wait_for(lambda: listens(port), server)
        client = MlflowClient()
        client.search_experiments()
        check(program, Path(work), client, f"http://me:{SECRET}@127.0.0.1:{dead.getsockname()[1]}")


if __name__ == "__main__":
    main()
