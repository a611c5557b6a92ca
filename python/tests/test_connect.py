"""`rf.connect` and `ringfold run URL`, against a real service and against strangers."""

import json
import os
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import served
from served import (
    ROWS,
    TOLERANCE,
    WEIGHT,
    Answer,
    assert_close,
    command,
    relay,
    save_squares,
    squares,
    until,
)
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ringfold as rf

serve = served.serve
UPLOADED = "uploaded_bytes_total"
BACKEND = os.environ.get("RINGFOLD_TEST_BACKEND")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_squares(path := tmp_path_factory.mktemp("model") / "squares.rf")
    return path


def distance(x, centre):
    return (x - centre) ** 2


def save_distance(path, **inputs):
    examples = [*zip(ROWS, WEIGHT, strict=True)]
    rf.compile(distance, examples, inputs=inputs, tolerance=TOLERANCE).save(path)
    return path


def save_csv(path, rows):
    np.savetxt(path, rows, delimiter=",")
    return path


def await_reloads(service, count, name="squares", outcome="loaded"):
    until(lambda: service.metric(f'reloads_total{{model="{name}",outcome="{outcome}"}}') >= count)


def test_keys_are_made_and_uploaded_once(serve, path, tmp_path):
    service, key = serve(path), tmp_path / "mine.key"
    with rf.connect(service.url, secret_key=key) as remote, ThreadPoolExecutor(4) as pool:
        assert_close([*pool.map(remote.run, ROWS[:4, None])], squares(ROWS[:4, None]))
    size, secret = service.metric(UPLOADED), key.read_bytes()
    assert size == len(remote.client().evaluation_keys.to_bytes())
    assert key.stat().st_mode & 0o777 == 0o600
    assert_close(rf.connect(service.url, secret_key=key).run(ROWS[:2]), squares(ROWS[:2]))
    assert (service.metric(UPLOADED), key.read_bytes()) == (size, secret)
    remote.delete_keys()
    assert_close(remote.run(ROWS[:2]), squares(ROWS[:2]))
    assert service.metric(UPLOADED) == 2 * size
    with pytest.raises(rf.InputError, match="cannot be pickled"):
        pickle.dumps(remote)


def test_a_batch_is_split_to_fit_the_server(serve, path):
    service = serve(path, "--max-request", 3 * rf.load(path).report.request_bytes)
    with rf.connect(service.url) as remote:
        assert_close(remote.run(ROWS), squares(ROWS))
    assert service.metric('run_seconds_count{model="squares"}') == len(ROWS) / 2
    assert service.metric('key_bytes{place="disk"}') == 0
    with pytest.raises(rf.LimitError, match="--max-request"):
        rf.connect(serve(path, "--max-request", "1kB").url).run(ROWS)


def test_clients_share_too_little_room_and_several_replicas(serve, path, tmp_path):
    flags = ["--keys-dir", tmp_path / "keys", "--keys-disk", 1.5 * rf.load(path).report.key_bytes]
    replicas, turns = [serve(path, *flags), serve(path, *flags)], iter(range(1000))
    with relay(lambda *request: replicas[next(turns) % 2].call(*request)) as address:
        for remote in [rf.connect(f"{address}/squares") for _ in range(2)] * 2:
            assert_close(remote.run(ROWS[:1]), squares(ROWS[:1]))
    assert sum(each.metric('key_evictions_total{place="disk"}') for each in replicas) == 3


@pytest.mark.parametrize("share", [0.5, 1], ids=["in a piece", "before the answer"])
def test_a_client_goes_on_after_a_kill_during_its_upload(serve, path, tmp_path, share):
    service, offsets = serve(path, "--keys-dir", tmp_path / "keys"), []

    def forward(method, place, body, headers):
        if method == "PATCH":
            offsets.append((int(headers["upload-offset"]), len(body)))
            if len(offsets) == 1:
                del headers["content-length"]
                service.call(method, place, body[: int(share * len(body))], headers)
                service.kill()
                return service.start()
        return service.call(method, place, body, headers)

    with relay(forward) as address:
        assert_close(rf.connect(f"{address}/squares").run(ROWS[:2]), squares(ROWS[:2]))
    (stored,) = tmp_path.glob("keys/*/*.keys")
    assert command("inspect", stored).returncode == 0
    if share < 1:
        assert service.metric(UPLOADED) == stored.stat().st_size - offsets[0][1] // 2


def test_a_new_model_is_served_with_the_old_keys_and_drops_no_request(serve, tmp_path):
    first = save_squares(path := tmp_path / "squares.rf")
    service = serve(path)
    remote = rf.connect(service.url)
    remote.run(ROWS[:1])
    client, size = remote.client(), service.metric(UPLOADED)
    late = client.encrypt(ROWS[:1])
    with ThreadPoolExecutor() as pool:
        saved = pool.submit(save_squares, path, WEIGHT[::-1], compatible_with=first)
        while not np.allclose(
            found := remote.run(ROWS[:1]), squares(ROWS[:1], WEIGHT[::-1]), 0, TOLERANCE
        ):
            assert_close(found, squares(ROWS[:1]))
            assert not saved.done() or saved.result()
    assert service.metric(UPLOADED) == size
    assert_close(client.decrypt(service.infer(late).reply), squares(ROWS[:1]))
    path.write_bytes(path.read_bytes()[:-1])
    await_reloads(service, 1, outcome="failed")
    assert_close(remote.run(ROWS[:1]), squares(ROWS[:1], WEIGHT[::-1]))


def test_a_model_that_changes_under_a_run_is_followed(serve, path, tmp_path):
    save_squares(other := tmp_path / "squares.rf", WEIGHT[::-1], tolerance=1e-7)
    services = [serve(path), serve(other)]

    def forward(method, *request):
        if method == "POST" and len(services) > 1:
            services.pop(0)
        return services[0].call(method, *request)

    with relay(forward) as address:
        remote = rf.connect(f"{address}/squares")
        assert_close(remote.run(ROWS[:2]), squares(ROWS[:2], WEIGHT[::-1]))
    assert rf.load(path).parameters != rf.load(other).parameters


@pytest.mark.parametrize("is_narrow_first", [True, False])
def test_new_bounds_get_no_second_look_at_the_samples(serve, path, tmp_path, is_narrow_first):
    ranges = {"x": (-0.5, 0.5)}
    rf.compile(squares, ROWS / 2, ranges=ranges, tolerance=TOLERANCE).save(tmp_path / "squares.rf")
    services = [serve(path), serve(tmp_path / "squares.rf")][:: -1 if is_narrow_first else 1]
    sent = []

    def forward(method, *request):
        sent.extend([request] * (method == "POST"))
        return services[len(sent) > 0].call(method, *request)

    with relay(forward) as address, pytest.raises(rf.ServiceError, match="not sent twice"):
        rf.connect(f"{address}/squares").run([[0.25] * 4, [0.75] * 4])
    assert len(sent) == 1


def test_the_servers_order_puts_no_secret_in_a_clear_place(serve, tmp_path):
    service = serve(save_distance(tmp_path / "distance.rf", x=rf.message()))
    remote = rf.connect(service.url, public="x")
    with pytest.raises(rf.InputError, match="name them"):
        remote.run(WEIGHT[0], ROWS[0])
    assert_close(remote.run(centre=WEIGHT[0], x=ROWS[0]), distance(ROWS[0], WEIGHT[0]))


def test_a_kept_key_is_never_replaced_and_a_call_never_changes_its_meaning(serve, path, tmp_path):
    service = serve(own := shutil.copy(path, tmp_path))
    kept, free = rf.connect(service.url, secret_key=tmp_path / "key"), rf.connect(service.url)
    secret = (tmp_path / "key").read_bytes()
    save_squares(own, tolerance=1e-7)
    await_reloads(service, 1)
    with pytest.raises(rf.KeyMismatchError, match="make new keys"):
        kept.run(ROWS[:1])
    assert (tmp_path / "key").read_bytes() == secret
    save_distance(own)
    await_reloads(service, 2)
    with pytest.raises(rf.InputError, match="takes other arguments"):
        free.run(ROWS[:1])


def test_a_clear_argument_must_be_named(serve, tmp_path):
    service = serve(save_distance(tmp_path / "distance.rf", centre=rf.message()))
    with pytest.raises(rf.InputError, match="in the clear"):
        rf.connect(service.url, secret_key=tmp_path / "key")
    assert not (tmp_path / "key").exists()
    remote = rf.connect(service.url, public="centre")
    assert_close(remote.run(ROWS[0], centre=WEIGHT[0]), distance(ROWS[0], WEIGHT[0]))
    (call := tmp_path / "call.json").write_text(json.dumps({"x": [0] * 4, "centre": [0.5] * 4}))
    assert "in the clear" in command("run", service.url, "--input", call).stderr
    done = command("run", service.url, "--input", call, "--public", "centre", "--json")
    assert_close(json.loads(done.stdout)["outputs"], [[0.25] * 4])
    assert "the server sees it" in done.stderr


def test_the_server_gives_a_public_argument_and_replaces_it(serve, path, tmp_path):
    model = save_distance(tmp_path / "distance.rf", centre=rf.message())
    data = save_csv(tmp_path / "centre.csv", WEIGHT[:1])
    service = serve(model, path, "--bind", f"distance:centre={data}")
    remote = rf.connect(service.url)
    assert [each.name for each in remote.inputs] == ["x"]
    assert_close(remote.run(ROWS[0]), distance(ROWS[0], WEIGHT[0]))
    assert_close(rf.connect(service.url).run(x=ROWS[:3]), distance(ROWS[:3], WEIGHT[0]))
    size = service.metric(UPLOADED)
    os.replace(save_csv(tmp_path / "new.csv", WEIGHT[:3]), data)
    await_reloads(service, 1, "distance")
    assert_close(remote.run(ROWS[0]), distance(ROWS[0], WEIGHT[:3]))
    assert_close(remote.run(ROWS[:3]), distance(ROWS[:3], WEIGHT[:3]))
    with pytest.raises(rf.ServiceError, match="equally many"):
        remote.run(ROWS[:2])
    assert service.metric(UPLOADED) == size
    done = command("run", service.url, "--input", save_csv(tmp_path / "x.csv", ROWS[:1]), "--json")
    assert_close(json.loads(done.stdout)["outputs"], [distance(ROWS[0], WEIGHT[:3])])
    other = rf.connect(service.url.replace("distance", "squares"))
    assert_close(other.run(ROWS[:1]), squares(ROWS[:1]))


def test_parties_encrypt_apart_and_the_server_keeps_one_of_them(serve, tmp_path):
    model, key = save_distance(tmp_path / "distance.rf"), tmp_path / "key"
    remote = rf.connect(serve(model).url, secret_key=key)
    alice = remote.client()
    bob = rf.load_client(tmp_path / "distance.client.json", public_key=alice.public_key)
    x, centre = alice.encrypt(x=ROWS[:3]), bob.encrypt(centre=WEIGHT[0])
    assert_close(alice.decrypt(remote.send(centre, x)), distance(ROWS[:3], WEIGHT[0]))
    with pytest.raises(rf.ServiceError, match="centre"):
        remote.send(x)
    centre.save(tmp_path / "centre.ct")
    url = serve(model, "--bind-request", tmp_path / "centre.ct").url
    remote = rf.connect(url, secret_key=key)
    assert_close(remote.run(ROWS[:3]), distance(ROWS[:3], WEIGHT[0]))
    with pytest.raises(rf.ServiceError, match="centre"):
        remote.send(centre, x)
    with pytest.raises(rf.ServiceError, match="one secret key"):
        rf.connect(url).run(ROWS[0])


def test_an_encrypted_model_runs_on_the_servers_rows(serve, tmp_path):
    examples, inputs = [(WEIGHT[at : at + 3], ROWS[at]) for at in range(12)], {"row": rf.message()}
    model = rf.compile(lambda w, row: w @ row, examples, inputs=inputs, tolerance=TOLERANCE)
    model.save(path := tmp_path / "linear.rf")
    url = serve(path, "--bind", f"row={save_csv(tmp_path / 'rows.csv', ROWS[:5])}").url
    assert_close(rf.connect(url).run(WEIGHT[:3]), ROWS[:5] @ WEIGHT[:3].T)
    done = command("run", url, "--input", save_csv(tmp_path / "w.csv", WEIGHT[:3]), "--json")
    assert_close(json.loads(done.stdout)["outputs"], [ROWS[:5] @ WEIGHT[:3].T])


def test_a_pipeline_takes_frames_and_gives_labels(serve, tmp_path):
    rows = pd.DataFrame({"plan": ["free", "paid"] * 4, "years": np.arange(8.0)})
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LogisticRegression()).fit(rows, ["yes", "no"] * 4)
    rf.compile(pipeline, rows, tolerance=TOLERANCE).save(tmp_path / "churn.rf")
    remote = rf.connect(serve(tmp_path / "churn.rf").url)
    assert_close(remote.predict_proba(rows[["years", "plan"]]), pipeline.predict_proba(rows))
    assert [*remote.predict(rows)] == [*pipeline.predict(rows)]


def test_a_model_that_needs_no_keys_gets_none(serve, tmp_path):
    rf.compile(lambda x: 2 * x + 1, ROWS, tolerance=TOLERANCE).save(tmp_path / "line.rf")
    service = serve(tmp_path / "line.rf")
    assert_close(rf.connect(service.url).run(ROWS[:2]), 2 * ROWS[:2] + 1)
    assert service.metric(UPLOADED) == 0


def test_a_memory_limit_keeps_one_clients_keys(serve, path):
    service = serve(path, "--memory-limit", rf.load(path).report.memory_bytes)
    for remote in [rf.connect(service.url) for _ in range(2)] * 2:
        assert_close(remote.run(ROWS[:1]), squares(ROWS[:1]))
    assert service.metric("key_loads_total") == 4


@pytest.mark.skipif(not BACKEND, reason="RINGFOLD_TEST_BACKEND is not set")
@pytest.mark.slow
def test_a_gpu_serves(serve, path):
    remote = rf.connect(serve(path, "--backend", BACKEND).url)
    assert_close(remote.run(ROWS[:2]), squares(ROWS[:2]))


def test_a_refused_decryption_changes_nothing_that_the_server_sees(serve, tmp_path):
    line = np.linspace(-1, 1, 40)
    examples = np.stack([line, line + 0.05 * np.sin(9 * line)], 1)

    def gap(x):
        return np.tanh(8 * (x[..., :1] - x[..., 1:])) * x[..., :1]

    rf.compile(gap, examples, tolerance=TOLERANCE).save(tmp_path / "gap.rf")
    service, seen = serve(tmp_path / "gap.rf"), []

    def forward(method, place, body, headers):
        headers.pop("prefer", None)
        seen.append((method, place, len(body)))
        return service.call(method, place, body, headers)

    with relay(forward) as address:
        remote = rf.connect(f"{address}/gap")
        remote.run(examples[:1])
        seen.clear()
        assert_close(remote.run(examples[:2]), gap(examples[:2]))
        accepted, seen[:] = [*seen], []
        with pytest.raises(rf.RangeError) as refusal:
            remote.run(np.array([[99, 0], examples[0], [0.9, -0.9]]))
    assert seen == accepted and refusal.value.samples == [0, 2]
    assert_close(refusal.value.results, [[np.nan], gap(examples[0]), [np.nan]])


def test_insecure_parameters_and_absurd_keys_are_refused(serve, path, tmp_path):
    service = serve(path)
    with pytest.raises(rf.LimitError, match="max_key_bytes"):
        rf.connect(service.url, max_key_bytes="1kB")
    weak = rf.Parameters.insecure(log_n=8, levels=4, scale_bits=40)
    save_squares(tmp_path / "weak.rf", parameters=weak)
    url = serve(tmp_path / "weak.rf").url
    with pytest.raises(rf.InputError, match="protect nothing"):
        rf.connect(url)
    assert "protect nothing" in command("run", url, "--input", "x.csv").stderr
    assert_close(rf.connect(url, insecure=True).run(ROWS[:1]), squares(ROWS[:1]))


def fault(status, code, **more):
    return Answer(status, {}, json.dumps({"error": "no\x1b[2J", "code": code} | more).encode())


@pytest.mark.parametrize(
    ("ending", "answer", "words"),
    [
        ("/squares", Answer(200, {}, b"<html>"), "not those of a Ringfold model"),
        ("/squares", Answer(200, {}, bytes(2 << 20)), "larger than"),
        ("/squares", Answer(307, {"Location": "/elsewhere"}, b""), "answered 307"),
        ("/client", Answer(200, {}, b"{}"), "no client file"),
        ("/infer", Answer(200, {served.JSON_LENGTH: "99"}, b"{}"), "one binary reply"),
        ("/infer", Answer(202, {}, b'{"job": "../x", "progress": 0}'), "no status"),
        ("/infer", fault(409, "no_keys"), r"409: no \[2J"),
        ("/infer", fault(409, "wrong_model"), "409"),
        ("/infer", fault(404, "no_job"), "404"),
        ("/uploads/", fault(409, "wrong_offset", offset=2**63), "keeps losing"),
    ],
)
def test_a_strangers_answer_ends_in_an_error(serve, path, ending, answer, words):
    service, places = serve(path), []

    def forward(method, place, *rest):
        places.append(place)
        is_meant = place.endswith(ending) or ending == "/uploads/" and ending in place
        return answer if is_meant else service.call(method, place, *rest)

    with relay(forward) as address, pytest.raises(rf.Error, match=words):
        rf.connect(f"{address}/squares").run(ROWS[:1])
    assert "/elsewhere" not in places and len(places) < 30


def test_a_reply_with_other_samples_is_refused(serve, path):
    service, answers = serve(path), []

    def replay(method, place, body, headers):
        headers.pop("prefer", None)
        answers.append(answer := service.call(method, place, body, headers))
        replies = (each for each in answers if served.JSON_LENGTH in each.headers)
        return next(replies) if method == "POST" else answer

    with relay(replay) as address:
        (remote := rf.connect(f"{address}/squares")).run(ROWS[:1])
        with pytest.raises(rf.InputError, match="2 samples with 1"):
            remote.run(ROWS[:2])


def test_a_wrong_address_or_token_is_named(serve, path, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    service = serve(path, "--token-file", tmp_path / "tokens")
    for url, token, expected in [
        (service.url, None, (401, "bad_token")),
        (service.url + "2", "sesame", (404, "no_model")),
    ]:
        with pytest.raises(rf.ServiceError) as refusal:
            rf.connect(url, token)
        assert (refusal.value.status, refusal.value.code) == expected
    with pytest.raises(rf.InputError, match="HOST:PORT/NAME"):
        rf.connect(service.url.removesuffix("/squares"))
    with relay(lambda *_: None) as address, pytest.raises(rf.ServiceError, match="failed"):
        rf.connect(f"{address}/squares")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_spoken_and_checked(serve, path, tmp_path):
    request = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -keyout key.pem -out cert.pem -addext subjectAltName=IP:127.0.0.1
        -addext basicConstraints=critical,CA:FALSE"""
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    url = serve(path, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem").url
    assert url.startswith("https://")
    with pytest.raises(rf.ServiceError, match="certificate"):
        rf.connect(url)
    assert_close(rf.connect(url, ca_file=tmp_path / "cert.pem").run(ROWS[:2]), squares(ROWS[:2]))


def test_the_command_queries_a_served_model(serve, path, tmp_path):
    (tokens := tmp_path / "tokens").write_text("sesame\n")
    service = serve(path, "--token-file", tokens)
    data, output = save_csv(tmp_path / "x.csv", [*ROWS[:2], [9] * 4]), tmp_path / "y.npy"
    query = ["run", service.url, "--input", data, "--token-file", tokens, "-o", output]
    done = command(*query)
    assert done.returncode == 1 and "x.csv:3" in done.stderr
    assert_close(np.load(output).reshape(3, -1), [*squares(ROWS[:2]), [np.nan] * len(WEIGHT)])
    assert service.metric('key_bytes{place="disk"}', "sesame") == 0
    save_csv(data, ROWS[:2])
    first, second = (command(*query, "--secret-key", tmp_path / "key") for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    assert "Uploading" in first.stderr and "Uploading" not in second.stderr
    assert "--tolerance cannot apply" in command(*query, "--tolerance", "1").stderr
    assert "--token-file cannot apply" in command("run", path, *query[2:]).stderr
