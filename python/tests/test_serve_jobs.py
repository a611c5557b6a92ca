"""Long runs: the queue, jobs, cancelling, draining, kills and replicas.

The server binds the rows of a file. With many, a run lasts until it is stopped, so no test races it.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import served
from served import TOLERANCE, assert_close, inference, until

import ringfold as rf

serve = served.serve
ROWS, QUERIES, (MATRIX, *_) = np.random.default_rng(0).uniform(-1, 1, (3, 32, 32, 32))
ROWS, QUERY = ROWS[:, 0], QUERIES[0, 0]
ENDLESS = 15_000


def score(query, row):
    return ((((query * row) @ MATRIX / 4) ** 2) @ MATRIX / 4) ** 2


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "score.rf"
    examples, inputs = [*zip(QUERIES[:, 0], ROWS, strict=True)], {"row": rf.message()}
    rf.compile(score, examples, inputs=inputs, tolerance=TOLERANCE).save(path)
    return path


@pytest.fixture
def bind(tmp_path):
    def bind(count):
        np.save(tmp_path / "new.npy", np.resize(ROWS, (count, ROWS.shape[1])))
        os.replace(tmp_path / "new.npy", tmp_path / "rows.npy")

    return bind


@pytest.fixture
def start(serve, path, bind, tmp_path):
    def start(count, *flags):
        bind(count)
        files = ["--bind", f"row={tmp_path / 'rows.npy'}", "--keys-dir", tmp_path / "keys"]
        return serve(path, *files, "--threads", "1", *flags)

    return start


@pytest.fixture(scope="module")
def client(path):
    return rf.load_client(path.with_suffix(".client.json"))


@pytest.fixture(scope="module")
def query(client):
    return client.encrypt(query=QUERY).to_bytes()


def collect(service, job):
    def poll():
        answer = service.call("GET", job, headers={"Prefer": "wait=30"})
        return answer if answer.status != 202 else None

    return until(poll)


def test_a_job_shows_progress_and_is_cancelled_from_any_replica(start, client, query):
    service = start(ENDLESS)
    replica = start(ENDLESS)
    service.upload(client)
    first, second = service.job(query), service.job(query)
    until(lambda: replica.call("GET", first).json["progress"] > 0)
    assert replica.call("GET", first).json["state"] == "running"
    assert service.call("GET", second).json["state"] == "queued"
    assert replica.call("DELETE", first).status == 204
    until(lambda: service.call("GET", second).json["state"] == "running")
    assert service.call("GET", first).fault == (404, "no_job")
    service.call("DELETE", second)
    until(lambda: service.metric("queue") == 0)
    assert service.metric('samples_total{model="score"}') == 0


def test_a_full_queue_answers_429_to_a_token_and_503_to_all(start, client, query, tmp_path):
    (tmp_path / "tokens").write_text("a\nb\nc\n")
    service = start(ENDLESS, "--queue", "2", "--token-file", tmp_path / "tokens")
    for token in "abc":
        service.upload(client, token)
    job = service.job(query, "a")
    busy = service.infer(query, token="a")
    service.job(query, "b")
    full = service.infer(query, token="c")
    assert (busy.fault, full.fault) == ((429, "busy"), (503, "full"))
    assert busy.headers["Retry-After"] == full.headers["Retry-After"] == "1"
    assert service.call("GET", job, token="b").fault == (404, "no_job")
    service.call("DELETE", job, token="b")
    assert service.call("GET", job, token="a").status == 202


def test_a_run_that_nobody_waits_for_is_cancelled(start, client, query, tmp_path):
    service = start(ENDLESS, "--job-timeout", "0.2")
    service.upload(client)
    service.job(query)
    until(lambda: service.metric("queue") == 0)
    assert [*tmp_path.glob("keys/*/*.job")] == []
    body, headers = inference(query)
    lines = [f"POST {service.model}/infer HTTP/1.1", f"Content-Length: {len(body)}", "Host: a"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with service.begin("\r\n".join([*lines, "", ""]).encode() + body):
        until(lambda: service.metric("running") == 1)
    until(lambda: service.metric("queue") == 0)
    assert service.metric('samples_total{model="score"}') == 0


def test_a_long_run_holds_up_no_upload_reload_or_short_run(start, bind, client, query):
    service = start(ENDLESS, "--workers", "2")
    service.upload(client)
    job = service.job(query)
    until(lambda: service.call("GET", job).json["state"] == "running")
    bind(2)
    until(lambda: service.call("GET", "").json["ringfold"]["bound_samples"] == 2)
    assert_close(rf.connect(service.url).run(QUERY), score(QUERY, ROWS[:2]))
    assert service.call("GET", job).status == 202


def test_a_run_has_a_time_limit(start, client, query):
    service = start(ENDLESS, "--run-timeout", "0.2")
    service.upload(client)
    assert service.infer(query).fault == (504, "too_slow")
    assert collect(service, service.job(query)).fault == (504, "too_slow")
    until(lambda: service.metric("running") == 0)


def test_a_reply_has_a_size_limit(start, client, query, path):
    service = start(2**30 // rf.load(path).report.reply_bytes + 1)
    service.upload(client)
    assert service.infer(query).fault == (413, "too_large")


@pytest.mark.parametrize("program", [served.COMMAND, served.WHEEL], ids=["binary", "wheel"])
def test_sigterm_finishes_what_was_accepted(serve, path, bind, client, query, tmp_path, program):
    bind(ENDLESS)
    files = ["--bind", f"row={tmp_path / 'rows.npy'}", "--keys-dir", tmp_path / "keys"]
    service = serve(path, *files, "--workers", "1", program=program)
    service.upload(client)
    endless = service.job(query)
    until(lambda: service.metric("running") == 1)
    bind(3)
    until(lambda: service.call("GET", "").json["ringfold"]["bound_samples"] == 3)
    job = service.job(query)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.infer, query)
        until(lambda: service.metric("queue") == 3)
        service.process.send_signal(signal.SIGTERM)
        until(lambda: service.call("GET", "/v2/health/ready").status == 503)
        assert service.call("GET", "/v2/health/live").status == 200
        assert service.infer(query).fault == (503, "draining")
        service.call("DELETE", endless)
        replies = [waiting.result().reply]
    assert service.wait() == 0
    service.start()
    replies.append(service.call("GET", job).reply)
    assert service.call("GET", job).fault == (404, "no_job")
    for reply in replies:
        assert_close(client.decrypt(reply), score(QUERY, ROWS[:3]))


def test_draining_has_a_time_limit(start, client, query):
    service = start(ENDLESS, "--drain-timeout", "0.1")
    service.upload(client)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.infer, query)
        until(lambda: service.metric("running") == 1)
        service.process.send_signal(signal.SIGTERM)
        assert waiting.result().fault == (503, "draining")
    assert service.wait() == 0


def test_a_client_goes_on_after_a_kill_during_its_run(start, bind, tmp_path):
    service = start(ENDLESS)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(rf.connect(service.url).run, QUERY)
        until(lambda: [*tmp_path.glob("keys/*/*.job/status")])
        service.kill()
        bind(3)
        service.start()
        assert_close(result.result(), score(QUERY, ROWS[:3]))
    assert service.metric("uploaded_bytes_total") == 0
    assert [file.suffix for file in tmp_path.glob("keys/*/*")] == [".keys"]


def test_a_client_waits_for_a_place_and_for_its_job(start, bind, client, query):
    service = start(ENDLESS, "--queue", "2")
    service.upload(client)
    running, queued = service.job(query), service.job(query)
    bind(2)
    until(lambda: service.call("GET", "").json["ringfold"]["bound_samples"] == 2)
    with pytest.raises(rf.ServiceError, match="queue is full") as refusal:
        rf.connect(service.url, patience=0).run(QUERY)
    assert (refusal.value.status, refusal.value.code) == (503, "full")
    answers = 'requests_total{{route="/v2/models/{{name}}/infer",status="{}"}}'.format
    with ThreadPoolExecutor() as pool:
        result = pool.submit(rf.connect(service.url).run, QUERY)
        until(lambda: service.metric(answers(503)) > 1)
        service.call("DELETE", queued)
        until(lambda: service.metric(answers(202)) == 3)
        service.call("DELETE", running)
        assert_close(result.result(), score(QUERY, ROWS[:2]))


def test_an_interrupted_client_cancels_its_job(start, tmp_path):
    service = start(ENDLESS)
    # A shell starts a background job with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt():
        until(lambda: [*tmp_path.glob("keys/*/*.job/status")])
        os.kill(os.getpid(), signal.SIGINT)

    remote = rf.connect(service.url)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        remote.run(QUERY)
    until(lambda: "jobs/{job} 204" in service.log and service.metric("queue") == 0)
