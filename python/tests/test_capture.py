"""What `rf.trace` keeps, and what it refuses."""

import copy
import inspect

import numpy as np
import pytest
import torch
from torch import nn

import ringfold as rf
from ringfold import _core

torch.set_num_threads(1)
X = torch.linspace(-1, 1, 8).reshape(2, 4)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 3))

    def forward(self, x, gain, power=1):
        return self.body(x) ** power * gain


def test_a_capture_keeps_its_attachments():
    net = Net()
    inputs = {"gain": rf.message(), "power": rf.static(2)}
    captured = rf.trace(net, [(X, torch.ones(3))], inputs=inputs)
    assert captured.function is net
    assert captured.signature == inspect.signature(net.forward)
    assert captured.inputs == {
        "x": rf.encrypted(shape=(2, 4)),
        "gain": rf.message(slots=3),
        "power": rf.static(2),
    }
    assert "aten.linear" in captured.graph_source
    roles = [(each.name, each.role) for each in captured.compilation.arguments]
    assert roles == [("x", "encrypted"), ("gain", "message")]
    torch.testing.assert_close(
        captured.reference(X, [1, 1, 2]), net(X, torch.tensor([1, 1, 2]), 2).double()
    )


def test_locations_name_the_line_and_the_module():
    text = rf.trace(Net(), [(X, 1.0)]).program.to_text(locations=True)
    assert f'test_capture.py":{Net.forward.__code__.co_firstlineno + 1}' in text
    assert '"body.0"' in text


def test_constants_are_snapshots():
    layer = nn.Linear(4, 3)
    weight, expected = layer.weight.detach().double().numpy().copy(), layer(X).detach()
    captured = rf.trace(layer, [X])
    layer.weight.data.zero_()
    np.testing.assert_array_equal(captured.workspace["materials"]["weight"], weight, strict=True)
    np.testing.assert_allclose(rf.compile(captured, [X]).reference(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.roll(x, 1) * w,
        lambda x, w: torch.roll(x, 1) * w,
        lambda x, w: x.roll(1) * w,
    ],
)
def test_declarations_stand_for_examples(function):
    captured = rf.trace(function, inputs={"x": rf.encrypted(slots=3), "w": rf.plaintext(shape=[3])})
    assert [each.role for each in captured.compilation.arguments] == ["encrypted", "plaintext"]
    model = rf.compile(captured, ranges={"x": (0, 3), "w": (0, 2)}, tolerance=1e-4)
    np.testing.assert_allclose(model.run([1, 2, 3], [1, 0, 2]), [3, 0, 4], atol=1e-4)


def test_a_source_for_any_length_needs_no_shape():
    inputs = {"x": rf.encrypted(), "w": rf.message()}
    captured = rf.trace(lambda x, w: torch.roll(x * x, 1) * w + 0.5, inputs=inputs)
    assert [each.shape for each in captured.compilation.arguments] == [None, None]
    x = torch.linspace(-1, 1, 5)
    found = rf.compile(captured, [(x, x)], tolerance=1e-4).run(x, x)
    torch.testing.assert_close(found, captured.reference(x, x), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "function", [lambda x: x / len(x), lambda x: x[:3], lambda x: x[-1], lambda x: x * np.ones(7)]
)
def test_any_other_source_needs_one(function):
    with pytest.raises(rf.InputError, match="shape of x"):
        rf.trace(function)


def test_bad_declarations_are_named():
    with pytest.raises(rf.InputError, match="shape of x"):
        rf.compile(lambda x: x, ranges={"x": (0, 1)}, tolerance=1e-3)
    with pytest.raises(rf.InputError, match="names 'y', but the arguments are: x"):
        rf.trace(lambda x: x, [X], inputs={"y": rf.message()})
    with pytest.raises(rf.InputError, match=r"declared with the shape \(3,\)"):
        rf.trace(lambda x: x, [X], inputs={"x": rf.encrypted(3)})
    with pytest.raises(rf.InputError, match=r"static\(2\), but its example is 3"):
        rf.trace(lambda x, n: x**n, [(X, 3)], inputs={"n": rf.static(2)})
    with pytest.raises(rf.InputError, match="use rf.encrypted"):
        rf.trace(lambda x: x, [X], inputs={"x": rf.message})
    with pytest.raises(rf.InputError, match="positive whole"):
        rf.encrypted(slots=0)


def unsupported(x):
    y = torch.cummax(x, 1).values
    z = torch.nextafter(y, x)
    return torch.cummax(z, 0).values + z.mode(1).values[:, None] + torch.cummin(x, 0).values


def test_unknown_calls_are_kept_and_reported_together():
    assert '"torch.nextafter"' in rf.trace(unsupported, [X]).program.to_text()
    with pytest.raises(rf.UnsupportedError, match="5 operations") as caught:
        rf.compile(unsupported, [X])
    line = unsupported.__code__.co_firstlineno
    for offset, name in [
        (1, "cummax"),
        (2, "nextafter"),
        (3, "cummax"),
        (3, "mode"),
        (3, "cummin"),
    ]:
        assert f"test_capture.py:{line + offset}: torch.{name} " in str(caught.value)


def test_what_can_be_split_is_not_reported_beside_what_cannot():
    with pytest.raises(rf.UnsupportedError, match="^1 operation .*\n.*torch.cummax"):
        rf.compile(lambda x: torch.cummax(torch.kron(x, x), 0).values, [X])


def test_a_handler_gives_an_unknown_call_its_meaning():
    captured = rf.trace(lambda x: torch.logdet(x @ x.T), [X])
    with pytest.raises(rf.ProgramNotReadyError, match="torch.logdet"):
        _core.Reference(captured.compilation)
    handlers = captured.workspace["torch_handlers"]
    handlers["torch.logdet"] = lambda op, xs, _: np.log(np.linalg.det(xs[0]))
    (found,) = _core.Reference(captured.compilation).run([X])
    np.testing.assert_allclose(found, torch.logdet(X @ X.T), atol=1e-4)


def test_unknown_calls_on_public_arguments_run():
    table = nn.Embedding(5, 4)

    def function(x, ids):
        return x * table(ids) + torch.where(ids[:, None] > 1, x, ids.sort().values[:, None] + 1)

    model = rf.compile(function, [(X, torch.tensor([4, 0]))], inputs={"ids": rf.message()})
    ids = torch.tensor([0, 4])
    expected = function(X, ids).detach().double()
    torch.testing.assert_close(model.run(X, ids), expected, rtol=0, atol=model.report.tolerance)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(4), nn.Dropout(), nn.RReLU()])
@pytest.mark.parametrize("examples", [X, [X]], ids=["batch", "calls"])
@pytest.mark.parametrize("is_closed_over", [False, True])
def test_training_mode_is_refused_and_left_alone(layer, examples, is_closed_over):
    model = nn.Sequential(nn.Linear(4, 4), layer)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(rf.UnsupportedError, match=r"(?s)training mode.*model\.eval\(\)"):
        rf.compile((lambda x: model(x)) if is_closed_over else model, examples)
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_training_mode_that_changes_nothing_is_accepted():
    model = nn.Sequential(nn.Linear(4, 2), nn.Dropout(0.0))
    found = rf.compile(model, X).reference(X)
    assert model.training and model[0].weight.requires_grad
    torch.testing.assert_close(found.float(), model(X))


@pytest.mark.parametrize("is_buffer", [False, True])
def test_state_is_refused_and_left_alone(is_buffer):
    class Counter(nn.Module):
        def forward(self, x):
            self.count.add_(1)
            return x * self.count

    model = Counter()
    model.count = nn.Buffer(torch.zeros(1)) if is_buffer else torch.zeros(1)
    with pytest.raises(rf.UnsupportedError, match="keeps no state"):
        rf.trace(model, [X])
    assert model.count == 0


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "a Python branch"),
        (lambda x: x if torch.rand(()) < 0.5 else -x, "a Python branch"),
        (lambda x: x if torch.zeros(4).copy_(x[0]).sum() else -x, "a Python branch"),
        (lambda x: torch.relu(torch.tensor(x.numpy())), "through NumPy"),
        (lambda x: x[x > 0], "depends on the values"),
        (lambda x: x + torch.randn(4), "random numbers"),
    ],
)
def test_what_cannot_be_a_program_is_refused_with_its_line(function, cause, capfd):
    line = function.__code__.co_firstlineno
    with pytest.raises(rf.UnsupportedError, match=f"test_capture.py:{line}: .*{cause}"):
        rf.trace(function, [X])
    assert capfd.readouterr().err == ""


def test_the_sources_own_exception_reaches_the_caller():
    def function(x):
        raise LookupError("mine")

    with pytest.raises(LookupError, match="mine"):
        rf.trace(function, [X])


def test_a_wrong_shape_is_an_error_with_its_line():
    with pytest.raises(rf.InputError, match=r"test_capture.py:\d+: torch cannot trace this"):
        rf.trace(nn.Linear(3, 2), [X])


def test_an_own_function_can_be_trained_through():
    x = X.double().requires_grad_()
    rf.elementwise(np.sin)(x).sum().backward()
    torch.testing.assert_close(x.grad, X.double().cos())
