"""The Engine and models on the back end that RINGFOLD_TEST_BACKEND names."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import ringfold as rf

BACKEND = os.environ.get("RINGFOLD_TEST_BACKEND")
needs_device = pytest.mark.skipif(not BACKEND, reason="RINGFOLD_TEST_BACKEND is not set")
needs_stand_in = pytest.mark.skipif(
    "STAND_IN_FOLDER" not in os.environ, reason="it runs under scripts/emulate cuda"
)
RNG = np.random.default_rng(0)
WEIGHTS, ROWS = RNG.uniform(-1, 1, (8, 4)), RNG.uniform(-1, 1, (20, 8))


def small():
    return rf.Parameters.insecure(log_n=10, levels=4, scale_bits=40)


def network(x):
    return (x @ WEIGHTS + 0.5) ** 2


@pytest.fixture(scope="module")
def model():
    return rf.compile(network, ROWS, parameters=small(), batch_size=4)


@needs_device
def test_an_engine_gives_the_processors_bits_with_keys_from_either_side():
    engine, x = rf.Engine(small(), backend=BACKEND), RNG.uniform(-1, 1, 8)
    assert engine.device.startswith(f"{BACKEND} (")

    def circuit(e, a):
        return e.rotate(e.rescale(e.relinearize(e.multiply(a, e.add(a, x)))), 3)

    a = engine.encrypt(x)
    found = circuit(engine, a)
    engine.synchronize()
    assert np.abs(engine.decrypt(found) - np.roll(2 * x * x, 3)).max() < 1e-6
    assert np.abs(engine.decrypt(a * a - 0.5 * a) - (x * x - 0.5 * x)).max() < 1e-6
    keys = rf.EvaluationKeys.from_bytes(engine.evaluation_keys().to_bytes())
    for backend in ("cpu", BACKEND):
        other = rf.Engine(small(), evaluation_keys=keys, backend=backend)
        assert circuit(other, rf.Ciphertext.from_bytes(a.to_bytes())).to_bytes() == found.to_bytes()


@needs_device
def test_a_model_runs_and_serves_on_the_device(model):
    tolerance = model.report.tolerance
    assert np.abs(model.run(ROWS, backend=BACKEND) - network(ROWS)).max() <= tolerance
    assert model.report.device.startswith(f"{BACKEND} (")
    assert model.report.device in repr(model.report)
    assert rf.Model.from_bytes(model.to_bytes()).report.device.startswith("cpu (")

    client = model.client()
    x, keys = client.encrypt(ROWS[:9]), client.evaluation_keys
    server = model.server(keys, backend=BACKEND)
    assert server.device.startswith(BACKEND)
    assert np.array_equal(client.decrypt(server.run(x)), client.decrypt(model.server(keys).run(x)))
    assert model.report.device.startswith("cpu (")
    with pytest.raises(rf.KeyMismatchError):
        server.run(model.client().encrypt(ROWS[:1]))


@needs_device
@pytest.mark.parametrize("partition", ["batch", "model"])
def test_ranks_may_differ_in_their_back_ends(model, partition):
    from concurrent.futures import ThreadPoolExecutor

    client, (first, second) = model.client(), rf.distributed.groups.threads(2)
    with ThreadPoolExecutor() as pool:
        helper = pool.submit(lambda: rf.distributed.join(second, BACKEND).run())
        server = model.server(client.evaluation_keys, group=first, partition=partition)
        found = client.decrypt(server.run(client.encrypt(ROWS)))
        assert helper.result() is None
    assert np.abs(found - network(ROWS)).max() <= model.report.tolerance


@needs_device
def test_too_little_memory_is_an_error_and_the_model_recovers(model):
    model.run(ROWS, backend=BACKEND)
    try:
        rf.limit_device_memory(BACKEND, "50kB")
        with pytest.raises(rf.DeviceError, match="too little memory"):
            model.run(ROWS, backend=BACKEND)
        rf.limit_device_memory(BACKEND, 1_500_000)
        found = model.run(ROWS, backend=BACKEND)
    finally:
        rf.limit_device_memory(BACKEND, None)
    assert np.abs(found - network(ROWS)).max() <= model.report.tolerance


def test_a_device_error_has_its_class_on_every_rank():
    code = """
import numpy as np, ringfold as rf
model = rf.compile(lambda x: x * x, np.ones((2, 4)))
keys = model.client().evaluation_keys
def serve(group):
    try:
        model.server(keys, group=group, backend=["cpu", "cuda"][group.rank])
    except rf.Error as error:
        return type(error).__name__
print(*rf.distributed.on_threads(2, serve))
"""
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([sys.executable, "-c", code], env=hidden, text=True)
    assert printed.split() == ["DeviceError"] * 2


def test_a_missing_device_is_an_error():
    code = """
import ringfold as rf
for backend in ("cuda", "opencl"):
    try:
        rf.Engine(rf.Parameters(log_n=12, levels=1, scale_bits=25), backend=backend)
    except rf.DeviceError as error:
        print(error)
"""
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "RINGFOLD_OPENCL_DEVICE": "no such card"}
    done = subprocess.run(
        [sys.executable, "-c", code], check=True, env=hidden, capture_output=True, text=True
    )
    found = [line.split(":")[0] for line in done.stdout.splitlines()]
    assert found == [f"the backend {name} cannot be used" for name in ("cuda", "opencl")]
    with pytest.raises(rf.UnsupportedError, match="cpu, cuda, opencl"):
        rf.Engine(small(), backend="metal")


def printed(code, **variables):
    """What `code` prints in a process of its own, where `engine()` opens the device."""
    start = f"""
        import os, numpy as np, ringfold as rf
        def engine():
            return rf.Engine(rf.Parameters.insecure(log_n=10, levels=4, scale_bits=40), backend="{BACKEND}")
    """
    body = textwrap.indent(textwrap.dedent(code), "    ")
    code = f"{textwrap.dedent(start)}try:{body}\nexcept rf.DeviceError as error: print(error)"
    words = [sys.executable, "-c", code]
    return subprocess.check_output(words, env=os.environ | variables, text=True).strip()


@needs_device
@pytest.mark.parametrize(
    ("variables", "position"),
    [
        ({}, 0),
        ({"LOCAL_RANK": "1"}, 1),
        ({"LOCAL_RANK": "5"}, 2),
        ({"LOCAL_RANK": "-1"}, 0),
        ({"LOCAL_RANK": "2", "SLURM_LOCALID": "0"}, 2),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "1"}, 1),
        ({"MPI_LOCALRANKID": "2"}, 2),
    ],
)
def test_a_rank_takes_the_device_of_its_local_rank(variables, position):
    three = {"STAND_IN_DEVICES": "3", "POCL_DEVICES": "pthread pthread pthread"}
    device = printed(" print(engine().device)", **three, **variables)
    if "stand-in" not in device and "pthread" not in device:
        pytest.skip("only PoCL and the stand-in can be told to have three devices")
    assert device.endswith(f", device {position})")
    assert BACKEND != "cuda" or f"stand-in {position}," in device


@needs_device
def test_a_local_rank_that_is_no_number_is_named():
    assert 'LOCAL_RANK is "first"' in printed(" engine()", LOCAL_RANK="first")


@needs_stand_in
@pytest.mark.parametrize("is_taken_later", [False, True])
def test_values_and_kernels_fit_into_what_other_programs_leave(is_taken_later):
    code = """
        e, x = engine(), np.linspace(-1, 1, 8)
        os.environ["STAND_IN_FREE"] = "20000000"
        a = e.encrypt(x)
        sums = [e.add(a, x * k) for k in range(300)]
        e.synchronize()
        print(max(abs(e.decrypt(sums[k] * a) - (k + 1) * x * x).max() for k in (0, 150, 299)))
    """
    assert float(printed(code, **({} if is_taken_later else {"STAND_IN_FREE": "20000000"}))) < 1e-5


@needs_stand_in
def test_a_kernel_that_finds_no_memory_says_so_and_loads_once_there_is_some():
    code = """
        e, x = engine(), np.linspace(-1, 1, 8)
        a = e.add(e.encrypt(x), x)
        e.synchronize()
        os.environ["STAND_IN_FREE"] = "1000"
        try:
            e.multiply(a, a)
        except rf.DeviceError as error:
            print(error)
        del os.environ["STAND_IN_FREE"]
        print(abs(e.decrypt(a * a) - 4 * x * x).max())
    """
    message, error = printed(code).splitlines()
    assert "too little memory free to load the kernel" in message and "driver" not in message
    assert float(error) < 1e-6
