"""A real `ringfold serve` for tests, and what talks to it below `rf.connect`."""

import http.client
import json
import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest

import ringfold as rf

WHEEL = [sys.executable, "-m", "ringfold"]
COMMAND = [os.environ["RINGFOLD_BIN"]] if "RINGFOLD_BIN" in os.environ else WHEEL
JSON_LENGTH = "Inference-Header-Content-Length"
TOLERANCE = 0.01
ROWS, WEIGHT = np.random.default_rng(0).uniform(-1, 1, (2, 16, 4))
# Only a test that has already failed waits so long.
DEADLINE = 120


def squares(x, weight=WEIGHT):
    return (x @ weight.T) ** 2


def save_squares(path, weight=WEIGHT, **options):
    options = {"tolerance": TOLERANCE, "ranges": {"x": (-1, 1)}} | options
    model = rf.compile(lambda x: squares(x, weight), ROWS, **options)
    model.save(path)
    return model


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, 0, TOLERANCE)


def until(condition):
    """Waits for `condition` to give something true, and gives that."""
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return value


def command(*words):
    return subprocess.run(
        [*COMMAND, *map(str, words)], capture_output=True, text=True, check=False, timeout=DEADLINE
    )


def key_of(file):
    """The `secret_id` in the bytes of a file of keys."""
    (length,) = struct.unpack_from("<Q", file)
    return json.loads(json.loads(file[8 : 8 + length])["__metadata__"]["description"])["secret_id"]


def inference(*files, **changes):
    """The body and the headers of a binary inference."""
    tensor = b"".join(struct.pack("<I", len(file)) + file for file in files)
    size = {"binary_data_size": len(tensor)}
    given = {"name": "request", "datatype": "BYTES", "shape": [len(files)], "parameters": size}
    head = json.dumps({"inputs": [given | changes], "parameters": {"binary_data_output": True}})
    return head.encode() + tensor, {JSON_LENGTH: str(len(head))}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def fault(self):
        assert self.status >= 400, self.status
        return self.status, self.json["code"]

    @property
    def reply(self):
        assert self.status == 200, self.body
        return rf.Encrypted.from_bytes(self.body[int(self.headers[JSON_LENGTH]) + 4 :])


class Service:
    """A process that serves `words`. It keeps its port when it is started again."""

    def __init__(self, folder, *words, program=COMMAND):
        self.words, self.port = [*program, "serve", *map(str, words)], 0
        self.log_path = folder / f"{id(self)}.log"
        # What a killed server leaves behind then goes with the test's folder.
        self.environment = os.environ | {"TMPDIR": str(folder)}
        self.start()

    def start(self):
        with self.log_path.open("a") as log:
            words = [*self.words, "--port", str(self.port)]
            self.process = subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=log, text=True, env=self.environment
            )
        line = self.process.stdout.readline()
        assert line.startswith("Serving "), self.log
        self.url = line.split()[1]
        self.port, self.model = urlsplit(self.url).port, "/v2/models" + urlsplit(self.url).path

    def kill(self):
        self.process.kill()
        self.wait()

    def wait(self):
        self.process.stdout.close()
        return self.process.wait(DEADLINE)

    @property
    def log(self):
        return self.log_path.read_text()

    def call(self, method, path, body=None, headers=None, token=None):
        """The answer at `path`, which lies under the first model's unless it starts with a slash."""
        path = path if path.startswith("/") else f"{self.model}/{path}".rstrip("/")
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        try:
            connection.request(method, path, body, headers)
            return Answer.of(connection.getresponse())
        finally:
            connection.close()

    def infer(self, *requests, prefer=None, token=None):
        files = (each if isinstance(each, bytes) else each.to_bytes() for each in requests)
        body, headers = inference(*files)
        headers |= {"Prefer": prefer} if prefer else {}
        return self.call("POST", "infer", body, headers, token)

    def job(self, request, token=None):
        """Starts a job, and gives its path."""
        answer = self.infer(request, prefer="respond-async", token=token)
        assert answer.status == 202, answer.body
        return f"jobs/{answer.json['job']}"

    def upload(self, client, token=None):
        """Stores the keys of `client`, and gives their path."""
        keys = client.evaluation_keys.to_bytes()
        answer = self.call("PUT", path := f"keys/{key_of(keys)}", keys, token=token)
        assert answer.status == 201, answer.body
        return path

    def metric(self, name, token=None):
        text = self.call("GET", "/metrics", token=token).body.decode()
        found = re.search(rf"(?m)^ringfold_{re.escape(name)} (.*)$", text)
        return float(found[1]) if found else 0

    def begin(self, text):
        """A connection on which `text` has been sent, and nothing more."""
        connection = socket.create_connection(("127.0.0.1", self.port), DEADLINE)
        connection.sendall(text)
        return connection


def answer_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Answer.of(response)


@pytest.fixture
def serve(tmp_path):
    """Starts services, and ends them with the test."""
    with ExitStack() as stack:

        def start(*words, **options):
            service = Service(tmp_path, *words, **options)
            stack.callback(service.kill)
            return service

        yield start


@contextmanager
def relay(handle):
    """The address of a server whose answer is `handle(method, path, body, headers)`.

    Where that is None, it drops the connection.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (answer := handle(self.command, self.path, body, dict(self.headers))) is None:
                return
            self.send_response(answer.status)
            for name in (JSON_LENGTH, "Location"):
                if name in answer.headers:
                    self.send_header(name, answer.headers[name])
            self.send_header("Content-Length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(answer.body)

        do_GET = do_POST = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
