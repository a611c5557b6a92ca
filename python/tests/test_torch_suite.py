"""A slice of `torch_suite.py`; with `--slow`, all of it."""

import itertools

import pytest
import torch
from torch_suite import idiom_samples, judge, operator_samples

torch.set_num_threads(1)
pytestmark = pytest.mark.filterwarnings("ignore")
SLICE = r"^(atleast_2d|cumsum|index_put|var|where|nn.functional.(avg_pool2d|conv1d|layer_norm))$"


def check(samples, least_right):
    outcomes = [(name, label, judge(*rest)) for name, label, *rest in samples]
    verdicts = [(*each[2], *each[:2]) for each in outcomes if each[2] is not None]
    assert [each for each in verdicts if each[0] not in ("right", "refused")] == []
    assert sum(each[0] == "right" for each in verdicts) >= least_right


def test_idioms_of_types_masks_and_writes():
    check(idiom_samples("uint8|integer|mask|write|data"), least_right=11)


def test_a_slice_of_the_operators():
    check(operator_samples(3, SLICE), least_right=20)


@pytest.mark.slow
def test_every_claimed_operator():
    check(itertools.chain(idiom_samples(), operator_samples(8)), least_right=1350)
