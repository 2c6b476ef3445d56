"""The checks of results. Each returns what it measured, or raises."""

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


def tests(programs: Programs) -> str:
    """On the CPU, they take the test device."""
    variables = {"SCONCE_TEST_REAL_GPU": "1"} if programs.on_gpu else {}
    command = [str(programs.paths["tests"]), "--gtest_brief=1", "--gtest_filter=OnGpu.*"]
    printed = programs.run(command, TEST_TMPDIR=str(programs.scratch), **variables)
    if "SKIPPED" in printed:
        raise CheckFailed(f"some were skipped: {printed[-500:]}")
    return printed.strip().splitlines()[-1].partition("]")[2]


def smoke(precision: str, entries: str, programs: Programs) -> str:
    flags = [f"--device={'cuda' if programs.on_gpu else 'cpu'}", f"--precision={precision}"]
    flags += [f"--filter={entries}"] if entries else []
    return programs.run([programs.paths["smoke"], *flags]).strip().splitlines()[-1]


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
    if not programs.on_gpu:
        raise CheckSkipped("it needs a GPU")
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
