"""Runs with client and server apart, under new keys, against the source function."""

import numpy as np

import ringfold as rf


def apart(model, x):
    client = model.client()
    return client.decrypt(model.server(client.evaluation_keys).run(client.encrypt(x)))


def assert_right(model, function, x):
    np.testing.assert_allclose(apart(model, x), function(x), 0, model.report.tolerance)


def assert_right_or_refused(model, function, x):
    """Gives the refused samples. Any other result that comes back must be right."""
    try:
        assert_right(model, function, x)
    except rf.RangeError as refusal:
        assert refusal.samples
        if refusal.results is not None and not np.isnan(refusal.results).all():
            expected = function(x)
            expected[refusal.samples] = np.nan
            np.testing.assert_allclose(refusal.results, expected, 0, model.report.tolerance)
        return refusal.samples
    return []
