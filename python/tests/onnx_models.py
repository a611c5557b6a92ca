"""Torch models and scikit-learn estimators that cover what the ONNX reader promises."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn import (
    cross_decomposition,
    decomposition,
    linear_model,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from torch import nn


class Function(nn.Module):
    """A function of the input and of some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def each(*layers):
    """One output for each layer."""
    return Function(lambda x, *layers: tuple(layer(x) for layer in layers), *layers)


def arithmetic(x, layer):
    w = layer.weight
    return (
        x * x + x - 0.5 * x * x * x,
        (1 - x) / 2 + x**2 - x**3,
        -x / (x * x + 1) + 3 / (x.abs() + 1) + (x * x + 1) ** -2,
        x * w[0] + x[:, :1],
        torch.add(x, w[1], alpha=2),
        w @ x[0],
        x @ w.T,
        x[0] @ x[1],
        torch.dot(x[0], w[0]),
        x @ x.transpose(-1, -2),
        torch.bmm(x.unsqueeze(2), x.unsqueeze(1)),
        torch.addmm(layer.bias, x, w.T, beta=0.5, alpha=2),
        F.linear(x, x),
    )


def functions(x):
    positive = x * x + 0.5
    return (
        *(f(x) for f in (F.relu, F.gelu, F.silu, torch.sigmoid, torch.tanh, torch.exp, torch.abs)),
        *(f(x) for f in (F.elu, F.selu, F.softplus, F.relu6, F.hardtanh, F.mish)),
        *(f(x) for f in (F.hardsigmoid, F.hardswish, F.softsign, torch.erf, torch.sin, torch.cos)),
        *(f(positive) for f in (torch.log, torch.sqrt, torch.rsqrt, torch.reciprocal, torch.log1p)),
        F.leaky_relu(x, 0.2),
        F.gelu(x, approximate="tanh"),
        F.softplus(x, beta=2),
        F.logsigmoid(x),
        positive**0.5,
        torch.maximum(x, -0.5 * x),
        torch.minimum(x, x[:, :1]),
        x.clamp(-0.5, 1.0),
        x.clamp(min=0.1),
        x.clamp(max=0.1),
        torch.where(x > 0, x, 0.1 * x),
        *(f(x, axis) for f in (F.softmax, F.log_softmax) for axis in (0, 1, -1)),
        F.normalize(x, dim=1),
    )


def reductions(x):
    return (
        x.sum(),
        x.sum(1),
        x.sum((0, 2), keepdim=True),
        x.mean(),
        x.mean((-1, -2)),
        x.var(),
        x.var(1, unbiased=False),
        x.var((1, 2), keepdim=True),
        x.std(-1),
        x.max(),
        x.max(1).values,
        x.min(-1, keepdim=True).values,
        x.amax((1, 2)),
        x.norm(dim=1),
        x.logsumexp(2),
    )


def layout(x):
    return (
        x.reshape(x.shape[0], -1),
        x.view(x.size(0), x.size(1) * 2, x.size(2) // 2),
        x.flatten(),
        x.flatten(1),
        x.permute(2, 0, 1),
        x[:, 1:, :2],
        x[..., -1],
        x[:, [2, 0]],
        x[:, None, :, 1:-1].squeeze(1),
        F.pad(x, (1, 2)),
        F.pad(x, (1, -1, 0, 2), value=0.5),
        *(F.pad(x, (2, 1), mode=mode) for mode in ("reflect", "replicate", "circular")),
        torch.cat([x, 2 * x, torch.ones_like(x)], 1),
        torch.stack([x, -x], -1),
        x.flatten().roll(1, 0),
        x.roll((1, -2), (1, 2)),
        x[:, :1].expand(-1, 5, -1),
        x.repeat(1, 2, 1),
        *x.split([1, 3], 2),
        *x.chunk(2, 1),
        *x.unbind(1),
        x + torch.arange(x.shape[2]),
        x.double().float(),
    )


def pools(x):
    return (
        F.avg_pool2d(x, 2),
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        F.avg_pool1d(x[:, 0], 3, 1),
        F.max_pool2d(x, 2),
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool1d(x[:, 0], 2),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, (2, 3)),
        F.adaptive_max_pool2d(x, 1),
        F.adaptive_max_pool2d(x, (4, 2)),
        F.interpolate(x, scale_factor=2),
    )


def recent(x):
    """What the oldest operator sets cannot express."""
    return (
        torch.outer(x[0, 0], x[1, 1]),
        torch.einsum("bij,bkj->bik", x, x),
        torch.einsum("...j,...j", x, x),
        F.celu(x, 2),
        x.cumsum(1),
        x.flip(2),
        x[:, 1:, ::2],
        x.masked_fill(torch.ones(3, 4).tril() == 0, 2.0),
        F.max_pool1d(x, 2, 1, dilation=2),
        F.max_pool1d(x, 3, 2, ceil_mode=True),
        F.max_pool1d(x[..., :3], 2, 2, 1, ceil_mode=True),
        F.avg_pool1d(x, 3, 2, ceil_mode=True, count_include_pad=False),
    )


def mlp():
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(12, 8),
        nn.BatchNorm1d(8),
        Function(lambda x: x * x),
        nn.Dropout(),
        nn.Linear(8, 3, bias=False),
    )


def residual():
    def forward(x, first, norm, second, head):
        x = F.relu(x + second(F.silu(norm(first(x)))))
        return head(F.avg_pool2d(x, 2).view(x.size(0), -1))

    convolutions = [nn.Conv2d(2, 2, 3, padding=1) for _ in range(2)]
    return Function(forward, convolutions[0], nn.BatchNorm2d(2), convolutions[1], nn.Linear(18, 4))


def convolutions():
    return each(
        nn.Conv2d(4, 2, 3),
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        nn.Conv2d(4, 4, 2, padding="same", groups=4, bias=False),
        nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, stride=3, padding=2, dilation=2)),
    )


def norms():
    return each(
        nn.BatchNorm1d(4),
        nn.BatchNorm1d(4, affine=False),
        nn.LayerNorm(6),
        nn.LayerNorm((4, 6), eps=1e-3, elementwise_affine=False),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm1d(4, affine=True),
        nn.PReLU(4),
    )


def attention():
    return each(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True))


# Each model's constructor, and the shape of its input.
TORCH_MODELS = {
    "arithmetic": (lambda: Function(arithmetic, nn.Linear(4, 3)), (2, 4)),
    "functions": (lambda: Function(functions), (2, 3, 4)),
    "reductions": (lambda: Function(reductions), (2, 3, 4)),
    "layout": (lambda: Function(layout), (2, 3, 4)),
    "pools": (lambda: Function(pools), (1, 2, 8, 6)),
    "recent": (lambda: Function(recent), (2, 3, 4)),
    "convolutions": (convolutions, (1, 4, 7, 6)),
    "norms": (norms, (2, 4, 6)),
    "mlp": (mlp, (2, 3, 4)),
    "residual": (residual, (2, 2, 6, 6)),
    "attention": (attention, (2, 3, 8)),
}


def torch_model(name):
    """The model in evaluation mode, with no weight or statistic at its default, and an input."""
    torch.manual_seed(0)
    make, shape = TORCH_MODELS[name]
    model = make().eval()
    with torch.no_grad():
        for key, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5 if key.endswith("running_var") else -1, 1)
    return model, torch.randn(shape)


def perceptron(kind, activation):
    return kind(hidden_layer_sizes=(6, 5), activation=activation, max_iter=20, random_state=0)


# Each estimator's constructor, its target, and the method that gives what the export should.
ESTIMATORS = {
    "linear": (linear_model.LinearRegression, "number", "predict"),
    "ridge_of_two": (linear_model.Ridge, "two numbers", "predict"),
    "lasso": (lambda: linear_model.Lasso(0.01), "number", "predict"),
    "bayesian": (linear_model.BayesianRidge, "number", "predict"),
    "poisson": (linear_model.PoissonRegressor, "three classes", "predict"),
    "linear_svr": (svm.LinearSVR, "number", "predict"),
    "logistic": (linear_model.LogisticRegression, "two classes", "predict_proba"),
    "multinomial": (linear_model.LogisticRegression, "three classes", "predict_proba"),
    "named_classes": (linear_model.LogisticRegression, "names", "predict_proba"),
    "linear_svc": (svm.LinearSVC, "three classes", "decision_function"),
    "ridge_classifier": (linear_model.RidgeClassifier, "three classes", "decision_function"),
    "binary_ridge": (linear_model.RidgeClassifier, "two classes", "decision_function"),
    "partial_least_squares": (cross_decomposition.PLSRegression, "two numbers", "predict"),
    "discriminant": (LinearDiscriminantAnalysis, "three classes", "predict_proba"),
    "sgd": (lambda: linear_model.SGDClassifier("log_loss"), "two classes", "predict_proba"),
    "sgd_of_three": (
        lambda: linear_model.SGDClassifier("log_loss", alpha=0.1),
        "three classes",
        "predict_proba",
    ),
    "mlp_regressor": (lambda: perceptron(neural_network.MLPRegressor, "tanh"), "number", "predict"),
    "mlp_binary": (
        lambda: perceptron(neural_network.MLPClassifier, "logistic"),
        "two classes",
        "predict_proba",
    ),
    "mlp_names": (
        lambda: perceptron(neural_network.MLPClassifier, "relu"),
        "names",
        "predict_proba",
    ),
    "scalers": (
        lambda: make_pipeline(
            preprocessing.StandardScaler(),
            preprocessing.MinMaxScaler(),
            preprocessing.RobustScaler(),
            preprocessing.MaxAbsScaler(),
            decomposition.PCA(3),
            linear_model.LogisticRegression(),
        ),
        "two classes",
        "predict_proba",
    ),
    "columns": (
        lambda: make_pipeline(
            ColumnTransformer(
                [("scaled", preprocessing.StandardScaler(), [0, 2])], remainder="passthrough"
            ),
            preprocessing.PolynomialFeatures(2),
            linear_model.Ridge(),
        ),
        "number",
        "predict",
    ),
    "l1": (lambda: preprocessing.Normalizer("l1"), "number", "transform"),
    "l2": (lambda: preprocessing.Normalizer("l2"), "number", "transform"),
    # ONNX divides by the largest element and scikit-learn by the largest size.
    "max": (
        lambda: make_pipeline(preprocessing.MinMaxScaler(), preprocessing.Normalizer("max")),
        "number",
        "transform",
    ),
}


def estimator(name):
    """The fitted estimator, some rows, and what it gives for them."""
    make, target, method = ESTIMATORS[name]
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 4)).astype(np.float32)
    scores = x @ random.normal(size=(4, 3)) + random.normal(size=(60, 3))
    y = {
        "number": scores[:, 0],
        "two numbers": scores[:, :2],
        "two classes": (scores[:, 0] > 0).astype(int),
        "three classes": scores.argmax(1),
        "names": np.array(["ash", "elm", "oak"])[scores.argmax(1)],
    }[target]
    model = make().fit(x, y)
    return model, x[:5], getattr(model, method)(x[:5])
