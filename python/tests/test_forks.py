"""A child that is forked while other threads are inside Ringfold can use all that they use."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from programs import X, extension, parameters

import ringfold as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ROWS = np.random.default_rng(0).uniform(-1, 1, (16, 8))


def fork(work):
    """Runs `work` in a child, and returns a function that waits for it. An alarm ends a hang."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            work()
            status = 0
        finally:
            os._exit(status)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextmanager
def repeating(work, threads):
    """Has other threads do `work` again and again."""
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            work()

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield
        finally:
            ended.set()
    for future in futures:
        future.result()


def test_a_child_encrypts_while_threads_take_and_return_memory(monkeypatch):
    monkeypatch.setenv("RINGFOLD_THREADS", "1")
    # In a small ring much of the time goes to the pool of limbs, which all share.
    model = rf.compile(lambda x: x * x, ROWS, parameters=parameters(), batch_size=1)
    client, many = model.client(), np.tile(ROWS, (64, 1))
    server, encrypted = model.server(client.evaluation_keys), client.encrypt(many)

    def child():
        found = client.decrypt(server.run(client.encrypt(ROWS[:1])))
        assert_allclose(found, ROWS[:1] ** 2, atol=model.report.tolerance)

    with repeating(lambda: server.run(encrypted), threads=3):
        for _ in range(30):
            assert fork(child)() == 0


@pytest.mark.parametrize("call", ["serve", "simulate", "run"])
def test_a_child_does_not_wait_for_a_first_run_of_its_parent(call):
    parent, armed, entered, freed = os.getpid(), *(threading.Event() for _ in range(3))

    def triple(operation, operands, workspace):
        if armed.is_set() and os.getpid() == parent:
            entered.set()
            freed.wait()
        return operands[0] * 3

    x = np.array(X)
    model = rf.compile(extension(), [x], workspace={"handlers": {"my.op": triple}})
    client = model.client()
    server = model.server(client.evaluation_keys)
    calls = {"serve": lambda x: client.decrypt(server.run(client.encrypt(x)))}

    def check():
        found = (calls.get(call) or getattr(model, call))(x)
        assert_allclose(found, 3 * x, atol=model.report.tolerance)

    armed.set()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(check)
        try:
            assert entered.wait(60) and fork(check)() == 0
        finally:
            freed.set()
        first.result()


def test_a_child_writes_to_a_store_that_threads_write_to(tmp_path):
    store, x = rf.ArtifactStore(tmp_path / "store"), np.array(X)
    with repeating(lambda: store.put("parent", x), threads=2):
        for number in range(20):
            assert fork(lambda: store.put(f"child {number}", x))() == 0  # noqa: B023
    assert len(store.list()) == 21
