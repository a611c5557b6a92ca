"""What moves to the client, what must not, and what travels back."""

import json

import numpy as np
import pytest
import torch
from deployed import apart, assert_right, assert_right_or_refused
from torch import nn

import ringfold as rf

RANDOM = np.random.default_rng(0)
WEIGHTS, ROWS = RANDOM.normal(size=(6, 3)) / 2, RANDOM.normal(size=(108, 6))
EXAMPLES, UNSEEN = ROWS[:100], ROWS[100:]


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def deployed(model, folder):
    """Its client file, and a function that runs it with everything through files."""
    model.save(folder / "model.rf")
    client = rf.load_client(folder / "model.client.json")
    client.secret_key.save(folder / "secret.key")
    server = rf.Model.load(folder / "model.rf").server(client.evaluation_keys)

    def run(*arguments):
        client.encrypt(*arguments).save(folder / "x.ct")
        server.run(rf.Encrypted.load(folder / "x.ct")).save(folder / "y.ct")
        return client.decrypt(rf.Encrypted.load(folder / "y.ct"))

    return json.loads((folder / "model.client.json").read_text()), run


TAILS = {
    "softmax": softmax,
    "log_softmax": lambda h: np.log(softmax(h)),
    "sigmoid": lambda h: 1 / (1 + np.exp(-h)),
    "tanh": lambda h: 2 * np.tanh(h) - 1,
    "exp": np.exp,
}


@pytest.mark.parametrize("name", TAILS)
def test_an_invertible_tail_runs_on_the_client(name, tmp_path):
    def function(x):
        return TAILS[name](x @ WEIGHTS + 0.3)

    model = rf.compile(function, EXAMPLES)
    file, run = deployed(model, tmp_path)
    assert model.report.levels == 1
    assert "weights" not in file["epilogue"]
    assert "epilogue" in str(model.explain())
    np.testing.assert_allclose(run(UNSEEN), function(UNSEEN), 0, model.report.tolerance)


@pytest.mark.parametrize(
    "function", [lambda x: np.exp(x @ WEIGHTS), lambda x: np.log(x * x + 1e-2)]
)
def test_the_steep_end_of_a_tail_is_right_or_refused(function):
    model = rf.compile(function, 1 + EXAMPLES / 4)
    for row in [np.zeros(6), 1 + np.sign(WEIGHTS[:, 0]), 1 - np.sign(WEIGHTS[:, 0])]:
        assert_right_or_refused(model, function, row[None])
    assert_right(model, function, 1 + UNSEEN / 4)


def test_a_plan_whose_epilogue_refuses_a_row_is_not_called_proved():
    model = rf.compile(lambda x: np.log(2 * x), 1 + np.abs(EXAMPLES), ranges={"x": (0, 9)})
    assert model.report.ranges == "measured"
    with pytest.raises(rf.Error, match="last function"):
        model.run(np.full((1, 6), 1e-9))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x @ WEIGHTS).max(-1),
        lambda x: np.tanh(x @ WEIGHTS).sum(-1),
        lambda x: softmax(x @ WEIGHTS)[:, 0],
        lambda x: 0.37 * np.tanh(x @ WEIGHTS),
        lambda x: np.tanh(x),
    ],
    ids=["a maximum", "a sum", "one probability", "a fitted factor", "no other work"],
)
def test_what_loses_information_or_is_fitted_stays_on_the_server(function, tmp_path):
    rf.compile(function, EXAMPLES, tolerance=0.05).save(tmp_path / "model.rf")
    assert "epilogue" not in json.loads((tmp_path / "model.client.json").read_text())


def test_nothing_moves_from_before_a_softmax(tmp_path):
    model = rf.compile(lambda x: softmax(np.tanh(x @ WEIGHTS)), EXAMPLES, tolerance=0.01)
    program = deployed(model, tmp_path)[0]["epilogue"]["program"]
    assert "softmax" in program
    assert "tanh" not in program


@pytest.mark.parametrize("cuts", [True, False])
def test_an_embedding_of_secret_ids(cuts, tmp_path):
    torch.manual_seed(0)
    table, ids = nn.Embedding(10, 3), torch.tensor([0, 3, 3, 9])
    pipeline = None if cuts else rf.default_pipeline().without("cut-client-parts")
    model = rf.compile(table, [ids], pipeline=pipeline)
    file, run = deployed(model, tmp_path)
    assert ("prologue" in file) == cuts
    assert "weights" not in file.get("prologue", {})
    for call in [ids, torch.tensor([7, 1, 2, 8])]:
        np.testing.assert_allclose(run(call), table(call).detach(), 0, model.report.tolerance)
    for stray in [10, -1, 2.5]:
        with pytest.raises(rf.InputError if stray % 1 else rf.RangeError):
            run(torch.tensor([0, 1, stray, 2]))


def test_a_long_table_takes_two_digits():
    random = np.random.default_rng(1)
    table, ids = random.normal(size=(4000, 2)), random.integers(0, 4000, (2, 40))
    model = rf.compile(lambda ids: table[ids], [ids[0]])
    assert model.report.request_bytes < 40 * 4000 * 8
    np.testing.assert_allclose(model.simulate(ids[1]), table[ids[1]], 0, model.report.tolerance)


def test_gather_by_secret_indices():
    table, ids = torch.tensor(WEIGHTS), torch.tensor(RANDOM.integers(0, 3, (2, 6, 2)))
    model = rf.compile(lambda ids: torch.gather(table, 1, ids), [ids[0]])
    expected = torch.gather(table, 1, ids[1])
    np.testing.assert_allclose(apart(model, ids[1]), expected, 0, model.report.tolerance)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embeddings, self.hidden, self.head = (
            nn.Embedding(20, 4),
            nn.Linear(12, 5),
            nn.Linear(5, 2),
        )

    def forward(self, ids):
        return self.head(self.hidden(self.embeddings(ids).flatten(1)) ** 2)


@pytest.mark.parametrize(
    ("share", "held"),
    [
        ((), set()),
        (["*embeddings*"], {"embeddings.weight"}),
        (["embed*", "head.*"], {"embeddings.weight", "head.weight", "head.bias"}),
        (["hidden.*"], set()),
    ],
)
def test_the_client_file_holds_only_weights_that_are_shared(share, held, tmp_path):
    torch.manual_seed(1)
    network, ids = Text().eval(), torch.randint(20, (64, 3))
    model = rf.compile(network, ids[:60], share=share)
    file, run = deployed(model, tmp_path)
    parts = [file.get(part, {}) for part in ("prologue", "epilogue")]
    assert {name for part in parts for name in part.get("weights", {})} == held
    assert all(name in str(model.explain()) for name in held)
    np.testing.assert_allclose(run(ids[60:]), network(ids[60:]).detach(), 0, model.report.tolerance)


def test_a_pattern_that_matches_no_weight_is_refused():
    with pytest.raises(rf.InputError, match=r"matches no weight.*embeddings\.weight"):
        rf.compile(Text(), torch.randint(20, (8, 3)), share=["*embedings*"])


@pytest.mark.parametrize(
    "function", [lambda x: x @ WEIGHTS, lambda x: np.sin(x @ WEIGHTS) @ WEIGHTS.T]
)
def test_the_report_gives_the_sizes_of_the_messages(function, tmp_path):
    model = rf.compile(function, EXAMPLES)
    report, (_, run) = model.report, deployed(model, tmp_path)
    np.testing.assert_allclose(run(UNSEEN[:1]), function(UNSEEN[:1]), 0, report.tolerance)
    for name, size in [("x.ct", report.request_bytes), ("y.ct", report.reply_bytes)]:
        assert 0 < (tmp_path / name).stat().st_size - size < 4096
    # One polynomial of about 32 bits, where a whole ciphertext has two of over 40.
    assert report.reply_bytes < 4.5 * 2**report.log_n
    rf.Encrypted.load(tmp_path / "y.ct").save(tmp_path / "again.ct")
    assert (tmp_path / "again.ct").read_bytes() == (tmp_path / "y.ct").read_bytes()


def test_explain_names_the_costliest_layer_and_what_a_looser_tolerance_saves():
    def function(x):
        hidden = x @ WEIGHTS
        return np.maximum(hidden, 0)

    lines = [
        it for it in str(rf.compile(function, EXAMPLES).explain()).splitlines() if "advice" in it
    ]
    assert "costliest layer is 1" in lines[0]
    assert "ten times as loose, would take" in lines[1]
