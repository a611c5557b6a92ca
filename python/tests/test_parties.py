"""Arguments that come from several parties, and from the server."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ringfold as rf

RNG = np.random.default_rng(0)
TOLERANCE = 1e-3


def uniform(*shape):
    return RNG.uniform(-1, 1, shape)


def compiled(function, public=(), options=None, **shapes):
    inputs = {n: (rf.message if n in public else rf.encrypted)(shape=s) for n, s in shapes.items()}
    ranges = dict.fromkeys(shapes, (-1, 1))
    return rf.compile(function, inputs=inputs, ranges=ranges, tolerance=TOLERANCE, **options or {})


def roles(model):
    """The holder of the key, a party with its public key, and their server."""
    owner = model.client()
    return owner, model.client(public_key=owner.public_key), model.server(owner.evaluation_keys)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, 0, TOLERANCE)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def mixed():
    return compiled(lambda a, b, c: (a - b) * a * c, public="c", a=(4,), b=(4,), c=(4,))


def test_three_parties_each_encrypt_one_argument_of_a_mean():
    examples = [tuple(uniform(3, 8)) for _ in range(40)]
    model = rf.compile(lambda a, b, c: np.mean([a, b, c], axis=0), examples, tolerance=TOLERANCE)
    model.save("mean.rf")
    owner, values = rf.load_client("mean.client.json"), dict(zip("cab", uniform(3, 8), strict=True))
    public_key = rf.PublicKey.from_bytes(owner.public_key.to_bytes())
    sent = [
        rf.load_client("mean.client.json", public_key=public_key).encrypt(**{name: x}).to_bytes()
        for name, x in values.items()
    ]
    reply = (
        rf.load("mean.rf").server(owner.evaluation_keys).run(*map(rf.Encrypted.from_bytes, sent))
    )
    assert_close(owner.decrypt(reply), sum(values.values()) / 3)


def test_weights_that_were_encrypted_once_meet_the_servers_later_rows():
    compiled(lambda x, w: x @ w, public="x", x=(6,), w=(6, 3)).save("m.rf")
    # The owner sends nothing in the clear, and so names nothing.
    owner, w = rf.load_client("m.client.json"), uniform(6, 3)
    bound = rf.load("m.rf").server(owner.evaluation_keys).bind(owner.encrypt(w=w))
    for x in uniform(5, 6), uniform(1, 6), uniform(6):
        assert_close(owner.decrypt(bound.run(x=x)), x @ w)


def test_a_database_is_replaced_with_no_new_client_file():
    model = compiled(lambda q, table: table @ q, public=["table"], q=(8,), table=(20, 8))
    (owner, _, server), tables, q = roles(model), uniform(2, 20, 8), uniform(3, 8)
    request, servers = owner.encrypt(q=q), [server.bind(table=table) for table in tables]
    for which in 0, 1, 0, 0, 1:
        assert_close(owner.decrypt(servers[which].run(request)), q @ tables[which].T)
    assert_close(owner.decrypt(server.run(request, table=-tables[0])), -q @ tables[0].T)


def test_a_bound_value_is_a_snapshot_and_leaves_the_others_free():
    model = compiled(lambda a, c, d: a * c + a * (c * d), public="cd", a=(4,), c=(4,), d=(4,))
    (owner, _, server), (a, c) = roles(model), uniform(2, 4)
    given = c.copy()
    bound = server.bind(c=given).bind(owner.encrypt(a=a))
    given[:] = 0
    for d in uniform(4), uniform(4), uniform(3, 4):
        assert_close(owner.decrypt(bound.run(d=d)), a * c * (1 + d))


@pytest.mark.parametrize("rows", [1, 3, 4, 9])
def test_one_value_serves_every_lane_of_a_batch(rows):
    model = compiled(lambda x, w: x @ w, options={"batch_size": 4}, x=(5,), w=(5, 2))
    (owner, party, server), x, w = roles(model), uniform(rows, 5), uniform(rows, 5, 2)
    request = party.encrypt(x=x)
    assert_close(owner.decrypt(server.run(owner.encrypt(w=w[0]), request)), x @ w[0])
    each = np.einsum("ri,rio->ro", x, w)
    assert_close(owner.decrypt(server.run(request, party.encrypt(w=w))), each)


def test_names_may_come_in_any_order_and_in_any_groups(mixed):
    (owner, party, server), (a, b, c) = roles(mixed), uniform(3, 4)
    for reply in (
        server.run(party.encrypt(b=b, a=a), c=c),
        server.run(owner.encrypt(c=c, a=a), party.encrypt(b=b)),
        server.bind(owner.encrypt(a, b, c)).run(),
    ):
        assert_close(owner.decrypt(reply), (a - b) * a * c)


def test_each_party_runs_its_share_of_the_prologue():
    import torch

    table = torch.from_numpy(uniform(7, 3))
    examples = [(torch.tensor([i % 7, 6 - i % 7]), torch.from_numpy(uniform(3))) for i in range(30)]
    model = rf.compile(lambda ids, w: table[ids] @ w, examples, tolerance=TOLERANCE)
    (owner, party, server), ids, w = roles(model), torch.tensor([5, 5]), examples[3][1]
    reply = server.run(party.encrypt(w=w), party.encrypt(ids=ids))
    assert_close(owner.decrypt(reply), table[ids] @ w)


def test_what_does_not_make_whole_calls_is_refused(mixed):
    (owner, party, server), x = roles(mixed), uniform(4)
    a, b = party.encrypt(a=x), party.encrypt(b=x)
    for wrong, message in [
        (lambda: server.run(a, c=x), 'nobody has given a value for "b"'),
        (lambda: server.run(), '"a", "b", "c"'),
        (lambda: server.run(a, a, b, c=x), '"a" is given twice'),
        (lambda: server.bind(c=x).run(a, b, c=x), '"c" is given twice'),
        (lambda: server.run(a, b=x, c=x), 'takes "b" encrypted'),
        (lambda: server.run(a, b=b, c=x), "by position"),
        (lambda: server.run(a, b, d=x), '"d" is no argument'),
        (lambda: server.run(a, b, c=x[:3]), "shape"),
        (lambda: server.run(a, party.encrypt(b=uniform(2, 4)), c=uniform(3, 4)), "2 samples"),
        (lambda: server.run(a, x), "not a ndarray"),
        (lambda: party.encrypt(a=x, d=x), "'d'"),
        (lambda: owner.decrypt(a), "where results are needed"),
    ]:
        with pytest.raises(rf.InputError, match=message):
            wrong()
    with pytest.raises(rf.RangeError, match="c"):
        server.bind(c=x + 5)
    with pytest.raises(rf.Error, match="one client's key"):
        server.run(a, mixed.client().encrypt(b=x), c=x)


def test_a_party_sends_no_argument_in_the_clear_that_it_did_not_name(mixed):
    mixed.save("m.rf")
    with pytest.raises(rf.InputError, match="in the clear"):
        rf.load_client("m.client.json").encrypt(c=uniform(4))


@pytest.mark.parametrize("partition", ["batch", "model"])
def test_ranks_join_and_bind(mixed, partition):
    (owner, party, _), (a, c), b = roles(mixed), uniform(2, 4), uniform(3, 4)
    keys, sent = owner.evaluation_keys, [party.encrypt(a=a), party.encrypt(b=b)]

    def work(group):
        server = mixed.server(keys, group=group, partition=partition)
        return server.run(*sent, c=-c), server.bind(sent[0], c=c).run(sent[1])

    replies, others = rf.distributed.on_threads(2, work)
    assert others == (None, None)
    for reply, sign in zip(replies, (-1, 1), strict=True):
        assert_close(owner.decrypt(reply), (a - b) * a * c * sign)


def test_files_of_several_parties(mixed):
    (owner, party, server), (a, c), b = roles(mixed), uniform(2, 4), uniform(5, 4)
    party.encrypt_to_file("a.ct", a=a)
    party.encrypt_to_file("b.ct", b=b)
    assert server.bind(c=c).run_file(["b.ct", "a.ct"], "y.ct") == {"samples": 5, "skipped": 0}
    assert_close(owner.decrypt_file("y.ct"), (a - b) * a * c)


def command(line, status=0):
    words = [sys.executable, "-m", "ringfold", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_the_command_line_joins_files_and_a_table_of_the_server():
    shapes = {"q": (3,), "shift": (3,), "table": (5, 3)}
    compiled(lambda q, shift, table: table @ (q - shift), public=["table"], **shapes).save("m.rf")
    q, shift, table = uniform(4, 3), uniform(3), uniform(5, 3)
    np.savetxt("q.csv", q, delimiter=",")
    np.savetxt("table.csv", table, delimiter=",")
    np.savetxt("short.csv", table[:4], delimiter=",")
    np.save("shift.npy", shift)
    command("keygen m.client.json --secret-key s.key --evaluation-keys e.keys --public-key p.key")
    command("encrypt m.client.json --secret-key s.key --argument q --input q.csv -o q.ct")
    command("encrypt m.client.json --public-key p.key --argument shift --input shift.npy -o s.ct")
    evaluate = "eval m.rf --evaluation-keys e.keys --input q.ct --input s.ct"
    command(f"{evaluate} --public table=table.csv -o y.ct")
    found = json.loads(command("decrypt m.client.json --secret-key s.key --input y.ct --json"))
    assert_close(np.reshape(found["outputs"], (4, 5)), (q - shift) @ table.T)

    assert 'a value for "table"' in command(f"{evaluate} -o y.ct", 1)
    assert "has 4 rows" in command(f"{evaluate} --public table=short.csv -o y.ct", 1)
    assert "table.csv" in command(f"{evaluate} --public table=table.csv -o table.csv", 1)
    assert_allclose(np.loadtxt("table.csv", delimiter=","), table)
    Path("bad.csv").write_text("0,0,0\n0,0,0\n0,x4,0\n0,0,0\n0,0,0\n")
    assert "bad.csv:3" in command(f"{evaluate} --public table=bad.csv -o y.ct", 1)
    assert '"argument_positions":[1]' in "".join(command("inspect s.ct --json").split())


def test_the_column_of_another_argument_is_refused():
    model = compiled(lambda income, debt: income - debt, income=(1,), debt=(1,))
    frame = pd.DataFrame({"income": [0.5, 0.25], "debt": [0.0, 1.0]})
    owner, party, server = roles(model)
    reply = server.run(party.encrypt(income=frame[["income"]]), party.encrypt(debt=frame[["debt"]]))
    assert_close(np.ravel(owner.decrypt(reply)), [0.5, -0.75])
    for wrong in frame[["debt"]], frame["debt"][:1]:
        with pytest.raises(rf.InputError, match="another argument"):
            party.encrypt(income=wrong)

    model.save("m.rf")
    owner.public_key.save("p.key")
    frame[["debt"]].to_csv("debt.csv", index=False)
    encrypt = "encrypt m.client.json --public-key p.key --input debt.csv -o x.ct --argument"
    assert "another argument" in command(f"{encrypt} income", 1)
    command(f"{encrypt} debt")


def test_a_client_file_picks_no_column_to_send_in_the_clear():
    inputs = {"a": rf.encrypted(shape=(2,)), "b": rf.message(shape=(2,))}
    Path("m.mlir").write_text(str(rf.trace(lambda a, b: a - b, inputs=inputs).program))
    frame = pd.DataFrame(uniform(40, 4), columns=["age", "bmi", "chol", "dose"])
    frame.to_csv("examples.csv", index=False)
    command("compile m.mlir --examples examples.csv -o m.rf")
    client = rf.load_client("m.client.json", public=["b"])
    with pytest.raises(rf.InputError, match="only its own columns"):
        client.encrypt(b=frame)

    client.secret_key.save("s.key")
    Path("column.csv").write_text("salary\n0.1\n0.2\n")
    encrypt = "encrypt m.client.json --secret-key s.key --input column.csv -o x.ct --public b"
    for name in "ab":
        assert "column.csv" in command(f"{encrypt} --argument {name}", 1)
