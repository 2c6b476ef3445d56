"""The checks of results. Each returns what it measured, or raises."""

import os
import random
import re
import struct

from programs import CheckFailed, CheckSkipped, Programs, Run

ON_CPU = "trainer.accelerator=cpu"
# Adam would magnify the rounding of gradients that are near zero.
PLAIN = ("optimizer={sgd { lr: 0.1 momentum: 0.9 }}", "trainer.tf32=false")


def within(tolerance: float, run: Run, reference: Run) -> str:
    gaps = [abs(a - b) for a, b in zip(run.weights(), reference.weights(), strict=True)]
    measured = f"weights differ by at most {max(gaps):.2g}, where {tolerance:g} is allowed"
    if not all(gap <= tolerance for gap in gaps):
        raise CheckFailed(measured)
    return measured


def language_model(programs: Programs) -> tuple[str, ...]:
    """The options of a small GPT-2 in bf16, on tokens that each follow from the one before."""
    path = programs.new_folder() / "tokens.bin"
    cycle = random.Random(1).sample(range(2001), 1500)
    path.write_bytes(struct.pack("<1500H", *cycle) * 100)
    return (
        "model={gpt2 { layers: 2 width: 128 heads: 2 dropout: 0 }}",
        f"data={{batch_size: 8 tokens {{ path: '{path}' type: UINT16 vocabulary_size: 2001 }}}}",
        "optimizer={adamw { lr: 0.001 }}",
        "trainer.precision=bf16_mixed",
    )


def libraries(programs: Programs) -> str:
    """An installed toolkit would make up for a library that the package cannot find."""
    log = programs.new_folder() / "loader"
    options = (*language_model(programs), "trainer.max_steps=1")
    programs.fit(*options, LD_DEBUG="libs", LD_DEBUG_OUTPUT=str(log))
    text = "".join(path.read_text() for path in log.parent.iterdir())
    loaded = set(
        re.findall(r"calling init: (\S*/lib(?:cu(?!da\.|rl)|nvrtc|nvJit|nccl)[^/\s]*)$", text, re.M)
    )
    foreign = sorted(path for path in loaded if not re.search(r"/nvidia/\w+/lib/", path))
    if foreign or not any("nvrtc-builtins" in path for path in loaded):
        raise CheckFailed(f"these are not PyTorch's: {foreign}, of {sorted(loaded)}")
    return f"all {len(loaded)} of CUDA's that were loaded came with PyTorch"


def tests(suite: str, programs: Programs) -> str:
    printed = programs.run(
        "placement_test",
        "--gtest_brief=1",
        f"--gtest_filter={suite}.*",
        TEST_TMPDIR=str(programs.new_folder()),
        SCONCE_TEST_REAL_GPU="1",
    )
    if "SKIPPED" in printed:
        raise CheckFailed(f"some were skipped: {printed[-500:]}")
    return printed


def smoke(precision: str, programs: Programs) -> str:
    flags = ("--device=cuda", f"--precision={precision}", f"--jobs={min(os.cpu_count() or 1, 16)}")
    return programs.run("smoke", *flags).strip().splitlines()[-1]


def agreement(bits: int, programs: Programs) -> str:
    options = (*PLAIN, f"trainer.precision={bits}", "trainer.max_steps=50")
    tolerance = 1e-9 if bits == 64 else 1e-4
    return within(tolerance, programs.fit(*options), programs.fit(*options, ON_CPU))


def resuming(programs: Programs) -> str:
    options = ("model.dropout=0.3", "trainer.deterministic=true")
    run = programs.fit(*options, "trainer.max_steps=25")
    programs.fit(*options, "trainer.max_steps=60", resume=run)
    return within(0, run, programs.fit(*options, "trainer.max_steps=60"))


def moving(programs: Programs) -> str:
    options = (*PLAIN, "trainer.precision=64")
    run = programs.fit(*options, "trainer.max_steps=20")
    programs.fit(*options, "trainer.max_steps=40", ON_CPU, resume=run)
    programs.fit(*options, "trainer.max_steps=60", resume=run)
    return within(1e-9, run, programs.fit(*options, "trainer.max_steps=60", ON_CPU))


def accuracy(option: str, programs: Programs) -> str:
    least = 0.93
    run = programs.fit(f"trainer.{option}", "trainer.max_epochs=10")
    reached = run.summary()["metrics"]["test/accuracy"]
    measured = f"{reached:.3f} on the digits, where {least} is needed"
    if not reached >= least:
        raise CheckFailed(measured)
    return measured


def out_of_memory(programs: Programs) -> str:
    """A batch of this model holds 4 GB, and the process gets a hundredth of the GPU."""
    options = ("model.hidden=[1000000]", "data.batch_size=1000", "trainer.max_steps=1")
    try:
        programs.fit(*options, PYTORCH_CUDA_ALLOC_CONF="per_process_memory_fraction:0.01")
    except CheckFailed as error:
        if "lower data.batch_size" not in str(error):
            raise
        return "the error names the remedy"
    raise CheckFailed("it did not run out of memory")


def two_processes(programs: Programs) -> str:
    options = (*PLAIN, "trainer.precision=64", "trainer.max_steps=50")
    try:
        two = programs.fit(*options, "trainer.devices=2", "data.batch_size=16")
    except CheckFailed as error:
        if "need a GPU each" in str(error):
            raise CheckSkipped("there is one GPU") from error
        raise
    return within(1e-9, two, programs.fit(*options, "data.batch_size=32"))
