"""A client and a server that share nothing but evaluation keys and ciphertexts."""

from typing import NamedTuple

import numpy as np
from case import Array, by_row

import ringfold as rf


class Reply(NamedTuple):
    """What became of some rows, by their positions. Each is in exactly one field."""

    results: dict[int, Array]
    out_of_bounds: list[int]
    refused: list[int]


class BrokenRefusalError(Exception):
    """A refusal that does not keep to what `rf.RangeError` documents."""


class Roles:
    """Both roles of one model, under a new secret key. A third party may do the encrypting."""

    def __init__(self, model: rf.Model, uses_public_key: bool) -> None:
        self._client = self._sender = model.client()
        if uses_public_key:
            self._sender = model.client(public_key=self._client.public_key)
        self._server = model.server(self._client.evaluation_keys)

    def accepts(self, row: Array) -> bool:
        """Whether `row` is within the bounds."""
        try:
            self._sender.encrypt(row[None])
        except rf.RangeError:
            return False
        return True

    def send(self, rows: Array) -> Reply:
        """Runs `rows` together, less those that encryption names."""
        sent, out_of_bounds = list(range(len(rows))), []
        try:
            request = self._sender.encrypt(rows)
        except rf.RangeError as refusal:
            out_of_bounds = _named(refusal, len(rows))
            sent = [index for index in sent if index not in out_of_bounds]
            if not sent:
                return Reply({}, out_of_bounds, [])
            request = self._sender.encrypt(rows[sent])
        reply, refused = self._server.run(request), []
        try:
            table = by_row(self._client.decrypt(reply), len(sent))
        except rf.RangeError as refusal:
            refused = _named(refusal, len(sent))
            if refusal.results is None:
                raise BrokenRefusalError(f"it has no results: {refusal}") from refusal
            table = by_row(refusal.results, len(sent))
            if not np.isnan(table[refused]).all():
                raise BrokenRefusalError(f"a refused row holds numbers: {refusal}") from refusal
        results = {index: table[place] for place, index in enumerate(sent) if place not in refused}
        return Reply(results, out_of_bounds, [sent[place] for place in refused])


def _named(refusal: rf.RangeError, rows: int) -> list[int]:
    samples = list(refusal.samples)
    if not samples or len(set(samples) & set(range(rows))) != len(samples):
        raise BrokenRefusalError(f"it names {samples} of {rows} rows: {refusal}") from refusal
    return samples
