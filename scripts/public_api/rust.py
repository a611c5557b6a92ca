"""The public interface of a crate, with all that it re-exports from the workspace's other crates.

An item is described once, under one of its public paths, and its other paths are aliases. Private
modules are never named, so an item can move among them and among the crates. A type that signatures
hand out but that no path reaches is named `(crate)::Type`; rustdoc gives its methods only if its own
crate exports it. What is `#[doc(hidden)]` is left out.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from public_api.rust_types import Writer, case
from public_api.snapshot import Interface, listing

_STANDARD = ("alloc", "core", "std")
# The other automatic traits, and these helpers of derives, come and go with the compiler.
_AUTOMATIC = ("Send", "Sync")
_UNSTABLE = ("StructuralPartialEq", "TrivialClone")


@dataclass(frozen=True)
class _Item:
    """An id in one crate's JSON."""

    crate: str
    id: str


class _Crates:
    """The JSON of several crates, with references from one to another resolved."""

    def __init__(self, crates: Mapping[str, Any]) -> None:
        self.crates = crates
        self._by_path = {
            (summary["kind"], *summary["path"]): _Item(name, id)
            for name, crate in crates.items()
            for id, summary in crate["paths"].items()
            if summary["crate_id"] == 0
        }

    def resolve(self, crate: str, id: Any) -> _Item:
        """The item in the crate that defines it, if that is one of these."""
        item = _Item(crate, str(id))
        summary = self.crates[crate]["paths"].get(item.id)
        if summary and summary["crate_id"]:
            return self._by_path.get((summary["kind"], *summary["path"]), item)
        return item

    def get(self, item: _Item) -> Any:
        """The definition, or None for what is hidden, private or from elsewhere."""
        found = self.crates[item.crate]["index"].get(item.id)
        return found if found and found["crate_id"] == 0 else None

    def path(self, item: _Item) -> list[str]:
        """Where it is defined, or nothing if rustdoc does not say."""
        return list(self.crates[item.crate]["paths"].get(item.id, {}).get("path", ()))

    def members(self, crate: str, ids: Any) -> list[Any]:
        return [found for id in ids if (found := self.get(_Item(crate, str(id))))]

    def exports(self, module: _Item, within: tuple[_Item, ...] = ()) -> list[tuple[str, _Item]]:
        """The names in a module or an enum. Its own shadow those that a glob brings."""
        if module in within:
            return []
        if not self.get(module):
            raise ValueError(f"cannot list a glob of {'::'.join(self.path(module))}")
        own, globbed = [], []
        inner = case(self.get(module)["inner"])[1]
        for member in self.members(module.crate, inner.get("items") or inner.get("variants", ())):
            kind, it = case(member["inner"])
            if kind == "use" and it["is_glob"]:
                globbed += self.exports(self.resolve(module.crate, it["id"]), (*within, module))
            elif kind == "use":
                own.append((it["name"], self.resolve(module.crate, it["id"])))
            elif kind == "extern_crate" or member["name"]:
                own.append((member["name"] or it["name"], _Item(module.crate, str(member["id"]))))
        taken = {(name, self._namespace(item)) for name, item in own}
        return own + [each for each in globbed if (each[0], self._namespace(each[1])) not in taken]

    def _namespace(self, item: _Item) -> str:
        kind = self.crates[item.crate]["paths"].get(item.id, {}).get("kind")
        return {"function": "value", "constant": "value", "static": "value", "macro": "macro"}.get(
            kind, "type"
        )


def _foreign_name(path: list[str]) -> str:
    """A name that does not change when another library rearranges its modules."""
    if path[0] not in _STANDARD:
        return "::".join(path[:1] + path[1:][-1:])
    ambiguous = path[-1] in ("Error", "ErrorKind", "Iter", "Result", "Write")
    return f"{path[1]}::{path[-1]}" if ambiguous and path[1] != "result" else path[-1]


def _is_exhaustive(definition: Any) -> bool:
    # Attributes are text in older JSON and structured in newer.
    return "non_exhaustive" not in json.dumps(definition["attrs"])


class _Description:
    def __init__(self, crates: _Crates, root: str, recorded: set[str]) -> None:
        self._crates, self._recorded = crates, recorded
        self._paths: dict[_Item, set[str]] = defaultdict(set)
        self._walk(root, _Item(root, str(crates.crates[root]["root"])), ())
        self._mentioned: set[_Item] = set()

    def _walk(self, path: str, item: _Item, within: tuple[_Item, ...]) -> None:
        self._paths[item].add(path)
        definition = self._crates.get(item)
        if definition and "module" in definition["inner"] and item not in within:
            for name, member in self._crates.exports(item):
                self._walk(f"{path}::{name}", member, (*within, item))

    def _name(self, item: _Item, written: str = "") -> str:
        path = self._crates.path(item) or [item.crate, written.rpartition("::")[2]]
        if path[0] not in self._crates.crates:
            return _foreign_name(path)
        self._mentioned.add(item)
        definition = self._crates.get(item)
        unreachable = f"({path[0]})::{definition['name'] if definition else path[-1]}"
        if item not in self._paths or unreachable in self._recorded:
            return unreachable
        # It keeps the path that it is recorded under, so that a new alias is a mere addition.
        return min(self._paths[item], key=lambda p: (p not in self._recorded, p.count(":"), p))

    def _writer(self, crate: str) -> Writer:
        return Writer(lambda id, written: self._name(self._crates.resolve(crate, id), written))

    def _fields(self, crate: str, name: str, definition: Any) -> Iterator[tuple[str, str]]:
        """The fields of a struct or a variant, and the pattern that matches it without `..`."""
        kind, it = case(case(definition["inner"])[1]["kind"])
        ids = it if kind == "tuple" else it["fields"] if it else []
        fields = self._crates.members(crate, ids)
        for field in fields:
            written = self._writer(crate).type(field["inner"]["struct_field"])
            yield f"{name}.{field['name']}", written
        stripped = len(fields) < len(ids) or (kind != "tuple" and it and it["has_stripped_fields"])
        whole = _is_exhaustive(definition) and not stripped
        if whole and (it is not None or "struct" in definition["inner"]):
            inside = ", ".join(sorted(field["name"] for field in fields))
            shape = f"({inside})" if kind == "tuple" else f"{{{inside}}}" if it else "a unit"
            yield name, f"is exactly {shape}"

    def _describe(self, crate: str, name: str, definition: Any) -> Iterator[tuple[str, str]]:
        write = self._writer(crate)
        kind, it = case(definition["inner"])
        if kind in ("struct", "enum", "trait", "type_alias", "assoc_type"):
            parameters, clause = write.generics(it["generics"])
            bounds = f": {write.bounds(it['bounds'])}" if it.get("bounds") else ""
            value = f" = {write.type(it['type'])}" if it.get("type") else ""
            word = "type" if "type" in kind else "unsafe " * it.get("is_unsafe", False) + kind
            yield name, f"{word}{parameters}{bounds}{value}{clause}"
        elif kind == "function":
            yield name, write.function(it)
        elif kind in ("constant", "assoc_const", "static"):
            yield name, f"{'static' if kind == 'static' else 'constant'} {write.type(it['type'])}"
        elif kind in ("module", "macro", "variant", "extern_crate"):
            yield name, kind
        else:
            raise ValueError(f"{name} is a kind of item that is not understood: {kind}")

        if kind in ("struct", "variant"):
            yield from self._fields(crate, name, definition)
        if kind not in ("enum", "trait"):
            return
        members = self._crates.members(crate, it["variants" if kind == "enum" else "items"])
        for member in members:
            yield from self._describe(crate, f"{name}::{member['name']}", member)
        if kind == "trait":
            required = [each["name"] for each in members if not _has_default(each)]
            yield name, listing("requires", required)
            if it["is_dyn_compatible"]:
                yield name, "can be dyn"
        elif _is_exhaustive(definition) and not it["has_stripped_variants"]:
            yield name, "is exactly " + " | ".join(sorted(each["name"] for each in members))

    def _impls(self) -> Iterator[tuple[str, Any]]:
        for crate, contents in self._crates.crates.items():
            for definition in contents["index"].values():
                kind, it = case(definition["inner"])
                if kind == "impl" and not it["blanket_impl"] and not it["is_negative"]:
                    yield crate, it

    def _items(self) -> tuple[Interface, set[_Item]]:
        """The facts about items and their inherent methods, and the items that they describe."""
        inherent = defaultdict(list)
        for crate, it in self._impls():
            if not it["trait"]:
                kind, of = case(it["for"])
                path = of["traits"][0]["trait"] if kind == "dyn_trait" else of
                inherent[self._crates.resolve(crate, path["id"])].append(it)

        facts: Interface = set()
        described: set[_Item] = set()
        self._mentioned = set(self._paths)
        while waiting := self._mentioned - described:
            described |= waiting
            for item in waiting:
                definition = self._crates.get(item)
                paths = self._paths.get(item, set())
                if not definition and not paths:
                    continue
                name = self._name(item)
                # An alias has a name of its own in the snapshot, which tells it from a home.
                facts |= {(f"use {path}", name) for path in paths - {name}}
                if not definition:
                    continue
                facts.update(self._describe(item.crate, name, definition))
                write = self._writer(item.crate)
                for it in inherent[item]:
                    parameters, clause = write.generics(it["generics"])
                    owner = write.type(it["for"])
                    place = f" in impl{parameters} {owner}{clause}"
                    place *= bool(parameters or clause or owner != name)
                    for member in self._crates.members(item.crate, it["items"]):
                        lines = self._describe(item.crate, f"{name}::{member['name']}", member)
                        facts |= {(path, fact + place) for path, fact in lines}
        return facts, {item for item in described if self._crates.get(item)}

    def facts(self) -> Interface:
        facts, public = self._items()
        plain = defaultdict(list)
        for crate, it in self._impls():
            if not it["trait"]:
                continue
            self._mentioned = set()
            write = self._writer(crate)
            trait, owner = write.path(it["trait"]), write.type(it["for"])
            if trait in _UNSTABLE or (it["is_synthetic"] and trait not in _AUTOMATIC):
                continue
            if not self._mentioned or not self._mentioned <= public:
                continue
            parameters, clause = write.generics(it["generics"])
            types = sorted(
                f", {member['name']} = {write.type(member['inner']['assoc_type']['type'])}"
                for member in self._crates.members(crate, it["items"])
                if "assoc_type" in member["inner"]
            )
            if it["is_synthetic"]:
                # The conditions that rustdoc derives for these differ among its versions.
                plain[owner.partition("<")[0]].append(trait)
            elif types or clause or parameters not in ("", "<'de>") or " + " in trait:
                facts.add((owner, f"impl{parameters} {trait}{clause}{''.join(types)}"))
            else:
                plain[owner].append(trait)
        return facts | {(owner, listing("implements", traits)) for owner, traits in plain.items()}


def _has_default(member: Any) -> bool:
    kind, it = case(member["inner"])
    return bool(it[{"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]])


def interface(crates: Mapping[str, Any], root: str, recorded: set[str]) -> Interface:
    """The interface of `root`, from rustdoc's JSON by crate, and the names in the snapshot."""
    return _Description(_Crates(crates), root, recorded).facts()
