"""Starts and times the contenders' processes."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, Self

from serving import Message

HERE = Path(__file__).resolve().parent


def status_bytes(pid: int, name: str) -> int:
    """`VmRSS`, the resident memory, or `VmHWM`, its peak since `exec`. 0 once it has exited."""
    found = re.search(rf"{name}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


class Child:
    """A process in a group of its own, which ends with the `with` block.

    Its log shows only if it fails.
    """

    def __init__(self, command: Sequence[str | Path], piped: bool) -> None:
        self._command = " ".join(map(str, command))
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else self._log,
            stderr=self._log,
            text=True,
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self._log.close()

    def pause(self) -> None:
        """Stops all of its threads, even those of OpenMP that would spin for a while."""
        os.killpg(self.process.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.killpg(self.process.pid, signal.SIGCONT)

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def fail(self, what: str) -> NoReturn:
        sys.exit(f"{self.log()}\n{self._command}: {what}")


class Worker(Child):
    """A peer that answers requests, and is stopped in between. Its first reply comes unasked."""

    def __init__(self, command: Sequence[str | Path]) -> None:
        super().__init__(command, piped=True)

    @classmethod
    def of_script(cls, name: str, *arguments: str) -> Self:
        return cls([sys.executable, HERE / name, *arguments])

    def send(self, request: Message) -> None:
        assert self.process.stdin is not None
        print(json.dumps(request), file=self.process.stdin, flush=True)
        self.resume()

    def receive(self, pause: bool = True) -> Message:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            self.fail("it ended without a reply")
        if pause:
            self.pause()
        reply: Message = json.loads(line)
        return reply

    def ask(self, request: Message) -> Message:
        self.send(request)
        return self.receive()


class Training(Child):
    """One run of `train`, in a new folder under `scratch`."""

    def __init__(self, train: Path, scratch: Path, config: str, *overrides: str) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        path = Path(self._folder.name, "config.txtpb")
        path.write_text(config, "utf-8")
        self._run_dir = path.with_name("run")
        command = [str(train), f"--config={path}", f"--run_dir={self._run_dir}", *overrides]
        super().__init__(command, piped=False)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._folder.cleanup()

    def is_running(self) -> bool:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self.process.pid, flags) is None

    def logged_step(self) -> int:
        """The step of the last whole line in metrics.jsonl, or 0."""
        try:
            with (self._run_dir / "metrics.jsonl").open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 4096, 0))
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return 0
        return int(json.loads(lines[-1])["step"]) if lines else 0

    def wait_for_step(self, step: int) -> float:
        """Returns the seconds from the process's start until that step was logged."""
        while True:
            was_running = self.is_running()
            if self.logged_step() >= step:
                return time.perf_counter() - self.started
            if not was_running:
                self.fail(f"it ended before step {step}")
            time.sleep(0.002)

    def speeds(self) -> list[Message]:
        return list(map(json.loads, (self._run_dir / "speed.jsonl").read_text().splitlines()))

    def finish(self) -> Message:
        """Waits for the end, and returns a turn's result, with more about the run."""
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode != 0:
            self.fail(f"it ended with status {self.process.returncode}")
        announced = re.search(r"(\d+) parameters.*?(\d+) thread", self.log())
        if announced is None:
            self.fail("it did not announce its parameters and threads")
        summary = json.loads((self._run_dir / "summary.json").read_text())
        peak = 1024 * usage.ru_maxrss
        return {
            "steps": summary["step"],
            "seconds": summary["train_seconds"],
            "loss": summary["metrics"]["train/loss"],
            "metrics": summary["metrics"],
            "parameters": int(announced[1]),
            "threads": int(announced[2]),
            # A child starts with its parent's peak, so only a higher one is its own.
            "peak_bytes": peak if peak > status_bytes(os.getpid(), "VmHWM") else None,
        }
