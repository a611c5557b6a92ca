"""Writes the types, bounds and signatures of rustdoc's JSON as Rust, without parameter names."""

from collections.abc import Callable, Iterable
from typing import Any


def case(value: Any) -> tuple[str, Any]:
    """The variant of an enum in rustdoc's JSON, and its contents."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _list(opening: str, members: Iterable[str], closing: str = "") -> str:
    inside = ", ".join(members)
    return inside and f"{opening}{inside}{closing}"


class Writer:
    """Writes for one crate. `name` gives the name of the item with an id."""

    def __init__(self, name: Callable[[Any, str], str]) -> None:
        self._name = name

    def type(self, value: Any) -> str:
        match case(value):
            case "generic" | "primitive", name:
                return str(name)
            case "resolved_path", path:
                return self.path(path)
            case "tuple", members:
                return f"({', '.join(map(self.type, members))}{',' * (len(members) == 1)})"
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", to:
                lifetime = f"{to['lifetime']} " if to["lifetime"] else ""
                return f"&{lifetime}{'mut ' * to['is_mutable']}{self.type(to['type'])}"
            case "raw_pointer", to:
                return f"*{'mut' if to['is_mutable'] else 'const'} {self.type(to['type'])}"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", of:
                parts = [*map(self._trait, of["traits"]), of["lifetime"]]
                return "dyn " + " + ".join(filter(None, parts))
            case "function_pointer", function:
                return self.function(function)
            case "qualified_path", path:
                name = path["name"] + self._arguments(path["args"])
                return f"{self.type(path['self_type'])}::{name}"
        raise ValueError(f"a type that is not understood: {value}")

    def path(self, path: Any) -> str:
        return self._name(path["id"], path["path"]) + self._arguments(path["args"])

    def bounds(self, bounds: Any) -> str:
        return " + ".join(sorted(map(self._bound, bounds)))

    def generics(self, generics: Any) -> tuple[str, str]:
        """The parameters in angle brackets, and the where clause. Either may be empty."""
        clauses = []
        for predicate in generics["where_predicates"]:
            kind, it = case(predicate)
            if kind == "lifetime_predicate":
                clauses.append(f"{it['lifetime']}: {' + '.join(it['outlives'])}")
            else:
                clauses.append(f"{self.type(it['type'])}: {self.bounds(it['bounds'])}")
        return self._parameters(generics["params"]), _list(" where ", sorted(clauses))

    def function(self, function: Any) -> str:
        """A function or a pointer to one."""
        signature = function["sig"]
        words = [word for word in ("const", "async", "unsafe") if function["header"][f"is_{word}"]]
        generics = function.get("generics")
        parameters, clause = self.generics(generics) if generics else ("", "")
        inputs = ", ".join(self._input(*each) for each in signature["inputs"])
        return f"{' '.join([*words, 'fn'])}{parameters}({inputs}){self._output(signature)}{clause}"

    def _input(self, name: str, kind: Any) -> str:
        written = self.type(kind)
        if name != "self":
            return written
        return written[:-4] + "self" if written.endswith("Self") else f"self: {written}"

    def _output(self, signature: Any) -> str:
        return f" -> {self.type(signature['output'])}" if signature["output"] else ""

    def _trait(self, bound: Any) -> str:
        binder = self._parameters(bound["generic_params"])
        optional = "?" * (bound.get("modifier") == "maybe")
        return f"{binder and f'for{binder} '}{optional}{self.path(bound['trait'])}"

    def _bound(self, bound: Any) -> str:
        kind, it = case(bound)
        if kind == "use":
            return f"use<{', '.join(case(each)[1] for each in it)}>"
        return str(it) if kind == "outlives" else self._trait(it)

    def _parameters(self, parameters: Any) -> str:
        written = []
        for parameter in parameters:
            kind, it = case(parameter["kind"])
            if kind == "lifetime":
                bounds, default = " + ".join(it["outlives"]), None
            elif kind == "const":
                bounds, default = self.type(it["type"]), it["default"]
            elif it["is_synthetic"]:
                continue
            else:
                bounds = self.bounds(it["bounds"])
                default = it["default"] and self.type(it["default"])
            written.append(
                parameter["name"]
                + (bounds and f": {bounds}")
                + (f" = {default}" if default else "")
            )
        return _list("<", written, ">")

    def _argument(self, argument: Any) -> str:
        kind, it = case(argument)
        if kind == "type":
            return self.type(it)
        return str(it if kind == "lifetime" else it["expr"])

    def _arguments(self, arguments: Any) -> str:
        if not arguments:
            return ""
        kind, it = case(arguments)
        if kind == "parenthesized":
            return f"({', '.join(map(self.type, it['inputs']))}){self._output(it)}"
        # Whether an elided lifetime is spelled makes no difference to a caller.
        written = [each for each in map(self._argument, it["args"]) if each != "'_"]
        for constraint in it["constraints"]:
            kind, to = case(constraint["binding"])
            rest = f" = {self._argument(to)}" if kind == "equality" else f": {self.bounds(to)}"
            written.append(constraint["name"] + rest)
        return _list("<", written, ">")
