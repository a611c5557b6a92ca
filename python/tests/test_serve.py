"""The service over plain HTTP: the protocol, its refusals, tokens, keys and their quotas."""

import base64
import json
import socket
import struct

import numpy as np
import pytest
import served
import tritonclient.http as triton
from served import (
    JSON_LENGTH,
    ROWS,
    Service,
    answer_on,
    assert_close,
    command,
    inference,
    key_of,
    save_squares,
    squares,
    until,
)
from tritonclient.utils import InferenceServerException

import ringfold as rf

serve = served.serve
UPLOAD = "ab" * 16
PAGE = "http://localhost:5173"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_squares(path := tmp_path_factory.mktemp("model") / "squares.rf")
    return path


@pytest.fixture(scope="module")
def new_client(path):
    return lambda: rf.load_client(path.with_suffix(".client.json"))


@pytest.fixture(scope="module")
def service(path):
    limits = ["--max-request", "2MB", "--allow-origin", PAGE]
    yield (service := Service(path.parent, path, *limits))
    service.kill()


@pytest.fixture(scope="module")
def client(service, new_client):
    service.upload(client := new_client())
    return client


def assert_served(service, client, token=None):
    reply = service.infer(client.encrypt(ROWS[:2]), token=token).reply
    assert_close(client.decrypt(reply), squares(ROWS[:2]))


def flipped(file, at):
    return file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :]


def patch(service, keys, start, end, token=None):
    headers = {"Upload-Offset": str(start), "Upload-Length": str(len(keys))}
    place = f"keys/{key_of(keys)}/uploads/{UPLOAD}"
    return service.call("PATCH", place, keys[start:end], headers, token)


@pytest.mark.parametrize("is_binary", [True, False])
def test_a_stock_triton_client_is_served(service, client, is_binary):
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as stock:
        assert stock.is_server_live() and stock.is_server_ready()
        assert stock.is_model_ready("squares") and not stock.is_model_ready("other")
        assert "binary_tensor_data" in stock.get_server_metadata()["extensions"]
        metadata = stock.get_model_metadata("squares")
        (given,), (wanted,), (version,) = (metadata[it] for it in ["inputs", "outputs", "versions"])
        encode, decode = (bytes, bytes) if is_binary else (base64.b64encode, base64.b64decode)
        file = np.array([encode(client.encrypt(ROWS[:3]).to_bytes())], dtype=object)
        tensor = triton.InferInput(given["name"], [1], given["datatype"])
        tensor.set_data_from_numpy(file, binary_data=is_binary)
        outputs = [triton.InferRequestedOutput(wanted["name"], binary_data=is_binary)]
        result = stock.infer("squares", [tensor], version, outputs, request_id="seven")
        with pytest.raises(InferenceServerException, match="there is no model"):
            stock.infer("other", [tensor])
    head = result.get_response()
    assert (head["id"], head["model_name"], head["model_version"]) == ("seven", "squares", version)
    reply = rf.Encrypted.from_bytes(decode(result.as_numpy("reply")[0]))
    assert_close(client.decrypt(reply), squares(ROWS[:3]))


def test_the_client_file_is_the_one_beside_the_model(service, path):
    assert service.call("GET", "client").json == json.loads(
        path.with_suffix(".client.json").read_text()
    )


@pytest.mark.parametrize(
    ("method", "place", "fault"),
    [
        ("GET", "/", (404, "no_route")),
        ("GET", "/v2/models/other", (404, "no_model")),
        ("GET", "/v2/models/%ff", (400, "bad_request")),
        ("GET", "versions/1", (404, "no_model")),
        ("GET", "infer", (405, "bad_method")),
        ("GET", f"jobs/{UPLOAD}", (404, "no_job")),
        ("GET", f"keys/{UPLOAD}", (404, "no_keys")),
        ("DELETE", "keys/..%2F..", (400, "bad_request")),
        ("PATCH", f"keys/{UPLOAD}/uploads/{UPLOAD}", (400, "bad_request")),
    ],
)
def test_a_wrong_place_is_named(service, method, place, fault):
    assert service.call(method, place).fault == fault


def test_a_malformed_inference_is_named(service, client):
    file = client.encrypt(ROWS[:1]).to_bytes()
    body, headers = inference(file)
    start = int(headers[JSON_LENGTH])
    plain = {"name": "request", "datatype": "BYTES", "shape": [1]}
    for words, sent in {
        "JSON object": (b"", {}),
        "no inference request: missing field": (b"{}", {}),
        "must be a number": (body, {JSON_LENGTH: "-1"}),
        "JSON alone": (body, {JSON_LENGTH: str(2**60)}),
        "bytes follow": (body[:-1], headers),
        "do not add up": (body[:start] + struct.pack("<I", 2**31) + file, headers),
        "one input": inference(file, datatype="FP32"),
        "the shape": inference(file, shape=[2**40]),
        "has 0 elements": inference(),
        "either data": inference(file, data=[]),
        "Base64": (json.dumps({"inputs": [plain | {"data": ["?"]}]}), {}),
        "values": (json.dumps({"inputs": [plain | {"data": [0] * 20_000}]}), {}),
        "only output": (json.dumps({"inputs": [], "outputs": [{"name": "y"}]}), {}),
        "compressed": (body, headers | {"Content-Encoding": "gzip"}),
    }.items():
        answer = service.call("POST", "infer", *sent)
        assert answer.fault == (400, "bad_request") and words in answer.json["error"]
    assert_served(service, client)


def test_unusable_ciphertexts_are_named(service, client, new_client, tmp_path):
    file, stranger = client.encrypt(ROWS[:1]).to_bytes(), new_client().encrypt(ROWS[:1])
    for words, files in {
        "checksum": [flipped(file, len(file) // 2)],
        "cut short": [file[:-100]],
        "not a file that Ringfold wrote": [b"0123456789"],
        "the file holds": [client.public_key.to_bytes()],
        "results": [service.infer(file).reply],
        "given twice": [file, file],
        "one secret key": [file, stranger],
    }.items():
        answer = service.infer(*files)
        assert answer.fault == (400, "bad_ciphertexts") and words in answer.json["error"]
    assert service.infer(stranger).fault == (409, "no_keys")
    foreign = save_squares(tmp_path / "other.rf").client().encrypt(ROWS[:1])
    assert service.infer(foreign).fault == (409, "wrong_model")
    assert_served(service, client)


def test_an_oversized_request_is_refused_with_or_without_a_length(service, client):
    for body in [bytes(8_000_000), (bytes(1_000_000) for _ in range(8))]:
        assert service.call("POST", "infer", body).fault == (413, "too_large")
    headers = {"Upload-Offset": "0", "Upload-Length": str(2**50)}
    answer = service.call("PATCH", f"keys/{UPLOAD}/uploads/{UPLOAD}", b"0", headers)
    assert answer.fault == (413, "too_large")
    answer = service.call(
        "PATCH", f"keys/{UPLOAD}/uploads/{UPLOAD}", b"012", headers | {"Upload-Length": "2"}
    )
    assert answer.fault == (413, "too_large")
    assert_served(service, client)


def test_stalled_and_truncated_requests_are_named(serve, path):
    service = serve(path, "--stall-timeout", "0.5")
    head = f"POST {service.model}/infer HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n".encode()
    in_head, in_body, cut = (service.begin(head + rest) for rest in [b"", b"\r\n{", b"\r\n{"])
    cut.shutdown(socket.SHUT_WR)
    assert "cut short" in answer_on(cut).json["error"]
    assert answer_on(in_head).fault == answer_on(in_body).fault == (408, "stalled")


def test_a_quick_start_earns_a_request_no_time_to_stall(serve, path):
    service = serve(path, "--stall-timeout", "0.5")
    head = f"POST {service.model}/infer HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\n"
    assert answer_on(service.begin(head.encode() + bytes(8_000_000))).fault == (408, "stalled")


def test_a_large_header_or_id_is_refused_unread(service, client):
    padded = struct.pack("<Q", 1_500_000) + b" " * 1_500_000
    assert "header has 1500000 bytes" in service.infer(padded).json["error"]
    assert "header has 1500000 bytes" in service.call("PUT", f"keys/{UPLOAD}", padded).json["error"]
    body = json.dumps({"id": "x" * 2000, "inputs": []})
    assert "the id has over" in service.call("POST", "infer", body).json["error"]


def test_a_server_with_no_tokens_answers_to_no_public_name(service):
    for host, status in {"localhost:1": 200, "[::1]:80": 200, "example.org:8000": 403}.items():
        assert service.call("GET", "client", headers={"Host": host}).status == status


def test_a_stalled_request_takes_no_place_in_the_queue(serve, path, new_client):
    service = serve(path, "--queue", "1", "--stall-timeout", "1000")
    service.upload(client := new_client())
    head = f"POST {service.model}/infer HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{{"
    with service.begin(head.encode()), service.begin(head.encode()):
        assert_served(service, client)


def test_only_listed_origins_are_served(service):
    asked = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "prefer"}
    preflight = service.call("OPTIONS", "infer", headers=asked | {"Origin": PAGE}).headers
    assert "PATCH" in preflight["Access-Control-Allow-Methods"]
    assert preflight["Access-Control-Allow-Headers"] == "prefer"
    failed = service.call("GET", "/v2/models/other", headers={"Origin": PAGE}).headers
    assert failed["Access-Control-Allow-Origin"] == preflight["Access-Control-Allow-Origin"] == PAGE
    assert JSON_LENGTH.lower() in failed["Access-Control-Expose-Headers"]
    other = service.call("GET", "client", headers={"Origin": "http://localhost:1"})
    assert other.fault == (403, "bad_origin")
    assert "Access-Control-Allow-Origin" not in other.headers


def test_an_upload_goes_on_after_a_kill_in_the_middle_of_a_piece(serve, path, new_client, tmp_path):
    service, client = serve(path, "--keys-dir", tmp_path / "keys"), new_client()
    keys = client.evaluation_keys.to_bytes()
    place = f"keys/{key_of(keys)}"

    def offset():
        return service.call("GET", f"{place}/uploads/{UPLOAD}").json["offset"]

    assert offset() == 0 and patch(service, keys, 0, 1000).json == {"offset": 1000}
    head = f"PATCH {service.model}/{place}/uploads/{UPLOAD} HTTP/1.1\r\nHost: a\r\n"
    head += f"Upload-Offset: 1000\r\nUpload-Length: {len(keys)}\r\nContent-Length: 9000\r\n\r\n"
    with service.begin(head.encode() + keys[1000:5000]):
        until(lambda: offset() == 5000)
        assert patch(service, keys, 5000, None).fault == (429, "busy")
        service.kill()
    service.start()
    assert service.call("GET", place).fault == (404, "no_keys")
    again = patch(service, keys, 1000, None)
    assert (again.fault, again.json["offset"]) == ((409, "wrong_offset"), 5000)
    assert patch(service, keys, 5000, None).status == 201
    service.kill()
    service.start()
    assert service.call("GET", place).json == {"bytes": len(keys)}
    assert_served(service, client)
    assert service.call("DELETE", place).status == 204
    assert service.infer(client.encrypt(ROWS[:1])).fault == (409, "no_keys")
    assert [*tmp_path.glob("keys/*/*")] == []


def test_bad_keys_replace_nothing_and_leave_nothing(serve, path, new_client, tmp_path):
    service = serve(path, "--keys-dir", tmp_path / "keys")
    place, keys = service.upload(client := new_client()), client.evaluation_keys.to_bytes()
    other = rf.compile(lambda x: x * x, ROWS, tolerance=0.1).client()
    fewer = rf.compile(lambda x: x * x, ROWS, parameters=client.parameters)
    fewer.save(tmp_path / "fewer.rf")
    fewer = rf.load_client(tmp_path / "fewer.client.json", client.secret_key)
    for words, file in {
        "checksum": flipped(keys, len(keys) // 2),
        "cut short": keys[:-1],
        "secret key": new_client().evaluation_keys.to_bytes(),
        "the model has": other.evaluation_keys.to_bytes(),
        "lack": fewer.evaluation_keys.to_bytes(),
        "the file holds": client.public_key.to_bytes(),
    }.items():
        answer = service.call("PUT", place, file)
        assert answer.fault == (400, "bad_keys") and words in answer.json["error"]
        assert str(tmp_path) not in answer.json["error"]
    assert [file.read_bytes() == keys for file in tmp_path.glob("keys/*/*")] == [True]
    assert_served(service, client)


def test_keys_that_rot_on_disk_are_asked_for_again(serve, path, new_client, tmp_path):
    service = serve(path, "--keys-dir", tmp_path / "keys")
    service.upload(client := new_client())
    (file,) = tmp_path.glob("keys/*/*")
    file.write_bytes(flipped(file.read_bytes(), file.stat().st_size // 2))
    assert service.infer(client.encrypt(ROWS[:1])).fault == (409, "no_keys")
    assert not file.exists()


def test_the_least_recently_used_keys_are_evicted(serve, path, new_client):
    first, second, third = clients = [new_client() for _ in range(3)]
    size = len(first.evaluation_keys.to_bytes())
    service = serve(path, "--keys-disk", 2 * size + 10, "--keys-memory", "1")
    places = [service.upload(first), service.upload(second)]
    for client in [second, first, first]:
        assert_served(service, client)
    assert service.metric("key_loads_total") == 2
    assert service.metric('key_evictions_total{place="memory"}') == 1
    places.append(service.upload(third))
    assert [service.call("GET", place).status for place in places] == [200, 404, 200]
    assert service.metric('key_bytes{place="disk"}') == 2 * size
    assert [service.infer(it.encrypt(ROWS[:1])).status for it in clients] == [200, 409, 200]


def test_a_token_reaches_only_its_own_keys(serve, path, new_client, tmp_path):
    (tokens := tmp_path / "tokens").write_text("# Alice\r\nalice-token\r\n\n bob-token \n#eve\n")
    size = len((client := new_client()).evaluation_keys.to_bytes())
    service = serve(path, "--token-file", tokens, "--keys-disk", 2 * size + 10)
    for token in [None, "alice", "alice-token-", "# Alice", "#eve", "eve"]:
        for place in ["", "client", "/metrics", "/v2/models/other"]:
            assert service.call("GET", place, token=token).fault == (401, "bad_token")
    assert service.call("PUT", f"keys/{UPLOAD}", bytes(8_000_000)).fault == (401, "bad_token")
    assert service.call("GET", "/v2/health/ready").status == 200
    place = service.upload(client, "alice-token")
    assert_served(service, client, "alice-token")
    assert service.call("GET", place, token="bob-token").fault == (404, "no_keys")
    assert service.infer(client.encrypt(ROWS[:1]), token="bob-token").fault == (409, "no_keys")
    service.upload(client, "bob-token")
    assert service.call("DELETE", place, token="bob-token").status == 204
    for _ in range(3):
        service.upload(new_client(), "bob-token")
    assert_served(service, client, "alice-token")
    tokens.write_text("bob-token\n")
    until(lambda: service.call("GET", "", token="alice-token").status == 401)
    assert service.call("GET", "", token="bob-token").status == 200
    until(lambda: "read 1 token" in service.log)
    tokens.write_text("alice-token\nbob-token # revoked\n")
    until(lambda: "line 2 is no token" in service.log)
    assert service.call("GET", "", token="bob-token").status == 401
    assert service.call("GET", "", token="alice-token").status == 200
    assert "/infer 200" in service.log
    assert "-token" not in service.log and place[5:] not in service.log


def test_unsafe_or_unusable_settings_are_refused(path, service, tmp_path):
    (empty := tmp_path / "empty").write_text("\n")
    (noted := tmp_path / "noted").write_text("one\ntwo # Bob\n")
    for words, flags in {
        "--no-token": ["--host", "0.0.0.0"],
        "no token": ["--token-file", empty],
        "line 2 is no token": ["--token-file", noted],
        "no origin": ["--allow-origin", "localhost/page"],
        "key": ["--tls-cert", empty, "--tls-key", empty],
        "--keys-disk": ["--keys-disk", "1kB"],
        "cannot be kept": ["--keys-dir", empty],
        "two models": [path],
        "memory": ["--memory-limit", "1kB"],
        "no argument of the model": ["--bind", f"y={empty}"],
        "cannot listen": [],
    }.items():
        # The port is taken, so no mistake here can leave a server behind.
        done = command("serve", path, "--port", service.port, *flags)
        assert (done.returncode, done.stdout) == (1, "") and words in done.stderr
