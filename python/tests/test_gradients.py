"""Gradients by `torch.func`, against PyTorch's own."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    vjp,
    vmap,
)

import ringfold as rf
from ringfold import _core
from ringfold.capture.values import leaves

torch.set_num_threads(1)
torch.manual_seed(0)
W, TARGET = torch.randn(3, 4).double(), torch.rand(2, 3).double()
LABELS = torch.tensor([2, 0])
NET = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double().eval()


def draw(seed, *shapes):
    random = torch.Generator().manual_seed(seed)
    return tuple(2 * torch.rand(s, generator=random, dtype=torch.float64) - 1 for s in shapes)


def check(source, *shapes):
    captured = rf.trace(source, draw(0, *shapes))
    assert [call.target for call in captured._recording.tape.kept] == []
    found = _core.Reference(captured.compilation).run(draw(1, *shapes))
    expected = leaves(source(*draw(1, *shapes)))
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(torch.as_tensor(ours), theirs, rtol=1e-8, atol=1e-10)
    return captured


def layer(x):
    return torch.tanh(x @ W)


def energy(x):
    return layer(x).square().sum()


def error_of(weights, x):
    return functional_call(NET, weights, x).square().mean()


def by_autograd(x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(energy(x), x)


TRANSFORMS = {
    "grad_and_value": grad_and_value(lambda x: (energy(x), layer(x)), has_aux=True),
    "argnums": lambda x: grad(lambda a, b: energy(a * b), argnums=(1, 0))(x, x + 1),
    "vjp": lambda x: vjp(layer, x)[1](x @ W),
    "jvp": lambda x: jvp(layer, (x,), (TARGET,)),
    "jacobians": lambda x: (jacrev(layer)(x), jacfwd(layer)(x), hessian(energy)(x[0])),
    "vmap": vmap(layer),
    "a gradient for each row": lambda x: vmap(grad(error_of), (None, 0))(
        dict(NET.named_parameters()), x
    ),
    "torch.autograd.grad": by_autograd,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    check(lambda x: TRANSFORMS[name](x), (2, 3))


def gradients(function):
    """The gradients of a function's or a module's result, by its argument and by its weights."""
    is_module = isinstance(function, nn.Module)
    weights = dict(function.double().eval().named_parameters()) if is_module else {}

    def loss(x, weights):
        y = functional_call(function, weights, x) if is_module else function(x)
        return leaves(y)[0].sin().sum()

    return lambda x: grad(loss, (0, 1))(x, weights)


def each(*functions):
    return lambda x: torch.cat([function(x).flatten() for function in functions])


X, LINE, IMAGE = (2, 3), (2, 2, 7), (2, 2, 4, 5)
HIDDEN = torch.ones(2, 2, dtype=torch.bool).triu(1)
LAYERS = {
    "activations": (
        each(
            *(torch.sigmoid, torch.tanh, F.gelu, nn.GELU("tanh"), F.silu, F.mish, F.elu),
            *(nn.CELU(0.5), nn.Softplus(2), F.logsigmoid, F.tanhshrink),
            lambda x: F.glu(x, 0),
        ),
        X,
    ),
    "functions": (
        each(
            torch.exp, torch.erf, torch.atan, torch.sinh, lambda x: (x + 2).log().sqrt() / (x + 3)
        ),
        X,
    ),
    "softmax": (each(nn.Softmax(1), nn.LogSoftmax(0), lambda x: x.logsumexp(1)), X),
    "losses": (
        each(
            lambda x: F.mse_loss(x, TARGET),
            lambda x: F.cross_entropy(x, LABELS),
            lambda x: F.cross_entropy(x, LABELS, TARGET[0], label_smoothing=0.1),
            lambda x: F.cross_entropy(x, x.softmax(0)),
            lambda x: F.binary_cross_entropy(x.sigmoid(), TARGET),
            lambda x: F.binary_cross_entropy_with_logits(x, TARGET, pos_weight=TARGET[0]),
            lambda x: F.huber_loss(x, TARGET, delta=0.5),
            lambda x: F.smooth_l1_loss(x, TARGET, reduction="none", beta=0.7),
            lambda x: F.soft_margin_loss(x, TARGET),
            lambda x: F.kl_div(x.log_softmax(1), TARGET, reduction="batchmean"),
        ),
        X,
    ),
    "statistics": (
        each(torch.var, torch.std, torch.norm, F.normalize, torch.cov, lambda x: x.cumsum(1)),
        X,
    ),
    "moves": (
        each(
            lambda x: x[1, 1:].repeat(2).roll(1),
            lambda x: x[:, [0, 0, 2]].flip(0),
            lambda x: x.gather(1, LABELS[:, None]) + x.index_select(1, LABELS),
            lambda x: F.embedding(LABELS, x.T),
            lambda x: torch.cat(x.split(2, 1)[::-1], 1).diagonal(),
            lambda x: F.pad(x, (1, 2), "reflect").unfold(1, 3, 2),
        ),
        X,
    ),
    "pools": (
        each(
            nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
            nn.AdaptiveAvgPool2d((3, 2)),
            nn.AdaptiveAvgPool2d(1),
            nn.Upsample(scale_factor=2),
            nn.Upsample(scale_factor=1.5, mode="bilinear"),
            nn.ReplicationPad2d(1),
            nn.Unfold(2),
        ),
        IMAGE,
    ),
    "conv1d": (nn.Conv1d(2, 4, 2, stride=2, padding=1, dilation=2, groups=2), LINE),
    "conv2d": (nn.Conv2d(2, 3, (2, 3), (3, 1), (1, 0)), IMAGE),
    "transposed conv": (nn.ConvTranspose2d(2, 4, 3, 2, (1, 2), 1, 2, dilation=(1, 2)), IMAGE),
    "norms": (
        nn.Sequential(
            nn.LayerNorm(7),
            nn.RMSNorm(7),
            nn.GroupNorm(1, 2),
            nn.BatchNorm1d(2),
            nn.InstanceNorm1d(2),
        ),
        LINE,
    ),
    "attention": (lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, ~HIDDEN), X),
    "encoder": (nn.TransformerEncoderLayer(4, 2, 4, activation="gelu"), (2, 1, 4)),
    "lstm": (nn.LSTM(3, 2), X),
    "gru": (nn.GRU(3, 2), X),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_backward_of_layers(name):
    function, shape = LAYERS[name]
    check(gradients(function), shape)


def test_the_gradient_of_weights_alone_leaves_the_model_as_it_was():
    net = nn.Sequential(nn.Conv2d(1, 2, 2), nn.SiLU(), nn.AvgPool2d(2)).eval()
    weights, images = dict(net.named_parameters()), torch.rand(16, 1, 1, 5, 5)

    def source(x):
        return grad(lambda weights, x: functional_call(net, weights, x).square().sum())(weights, x)

    model = rf.compile(source, [*images], tolerance=1e-2)
    for name, expected in source(images[0]).items():
        torch.testing.assert_close(
            model.simulate(images[0])[name].float(), expected, rtol=0, atol=1e-2
        )
    assert all(type(weight) is nn.Parameter for weight in net.parameters())


def test_a_relu_of_constants_has_no_jump():
    check(lambda labels: grad(lambda w: ((TARGET @ w).relu() - labels).square().sum())(W), (2, 4))


def test_numpy_examples_serve_too():
    x = torch.linspace(-1, 1, 3)
    captured = rf.trace(lambda x: grad(lambda x: x.sin().sum())(x), [x.numpy()])
    torch.testing.assert_close(torch.tensor(captured.reference(x.numpy())).float(), x.cos())
    assert captured.frontend == "torch.export"


class Saliency(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = NET

    def forward(self, x):
        return grad(lambda x: self.net(x).sum())(x)


def test_weights_keep_their_names():
    names = check(Saliency(), X).workspace["materials"]
    assert {"net.0.weight", "net.2.weight"} <= set(names)


def test_a_step_of_gradient_descent_on_secrets_runs_encrypted():
    def step(x, y, w1, w2):
        def loss(w1, w2):
            return ((torch.sigmoid(x @ w1) @ w2 - y) ** 2).mean()

        g1, g2 = grad(loss, argnums=(0, 1))(w1, w2)
        return w1 - 0.5 * g1, w2 - 0.5 * g2

    calls = [[x.float() for x in draw(seed, (4, 3), (4, 1), (3, 2), (2, 1))] for seed in range(21)]
    model = rf.compile(step, [*map(tuple, calls[1:])], tolerance=1e-3)
    for found, expected in zip(model.run(*calls[0]), step(*calls[0]), strict=True):
        torch.testing.assert_close(found.float(), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "function",
    [F.relu, F.leaky_relu, F.hardtanh, F.selu, torch.abs, nn.MaxPool1d(2), lambda x: x.clamp(0)],
)
def test_a_derivative_with_a_jump_is_refused_with_its_line(function):
    def loss(x):
        hidden = function(x @ W)
        return hidden.square().sum()

    code = getattr(function, "__code__", None)
    is_own = code is not None and code.co_filename == __file__
    line = code.co_firstlineno if is_own else loss.__code__.co_firstlineno + 1
    with pytest.raises(rf.UnsupportedError, match=rf"test_gradients.py:{line}: .*has a jump"):
        rf.compile(lambda x: grad(loss)(x), draw(0, X))
