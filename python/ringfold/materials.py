"""A Program's notes on its materials."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from ringfold._core import Operation
from ringfold.errors import InputError, StructureError

_ATTRIBUTE = "fhelium.material_descriptions"


class Descriptions(MutableMapping[str, Any]):
    """JSON data by material symbol. Setting and deleting edit the Program; what is read is a copy."""

    def __init__(self, module: Operation) -> None:
        self._attributes = module.attributes

    def _texts(self) -> dict[str, Any]:
        texts = self._attributes.get(_ATTRIBUTE, {})
        if not isinstance(texts, dict):
            raise StructureError(f"the module's {_ATTRIBUTE} must be a dictionary")
        return texts

    def __getitem__(self, symbol: str) -> Any:
        text = self._texts()[symbol]
        try:
            return json.loads(text)
        except (TypeError, ValueError) as fault:
            raise StructureError(f"the description of {symbol!r} is not JSON: {fault}") from None

    def __setitem__(self, symbol: str, description: Any) -> None:
        try:
            text = json.dumps(description, allow_nan=False)
        except (TypeError, ValueError) as fault:
            raise InputError(f"the description of {symbol!r} is not JSON data: {fault}") from None
        self._attributes[_ATTRIBUTE] = self._texts() | {symbol: text}

    def __delitem__(self, symbol: str) -> None:
        texts = self._texts()
        del texts[symbol]
        self._attributes[_ATTRIBUTE] = texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts())

    def __len__(self) -> int:
        return len(self._texts())

    def __repr__(self) -> str:
        return repr(dict(self))
