"""The public interface of a Python package: all that `__all__` reaches, as it is at run time.

A class that public functions return but that no `__all__` names is described as `(Class)`. Sources
and stubs supply what objects do not show: the attributes of instances, and what is returned.
"""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import GetSetDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

from public_api.snapshot import Interface, listing

# Special methods that are a class's machinery, and differ among versions of Python.
_MACHINERY = re.compile(
    r"__(init|new|post_init|del|repr|setattr|delattr|getattribute|replace|annotate\w*"
    r"|init_subclass|subclasshook|class_getitem|[gs]etstate|getnewargs)__"
)


class _Default:
    def __repr__(self) -> str:
        return "..."


def _signature(function: Any, skip: int = 0) -> str:
    """The names and kinds of the parameters, and which have defaults."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    bare = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else _Default()
        )
        for each in parameters
    ]
    return str(inspect.Signature(bare))


@functools.cache
def _definitions(module: ModuleType) -> dict[str, ast.stmt]:
    file = Path(str(module.__file__))
    source = file if file.suffix == ".py" else file.with_name(file.name.split(".")[0] + ".pyi")
    tree = ast.parse(source.read_text(encoding="utf-8"))
    return {
        each.name: each for each in tree.body if isinstance(each, ast.ClassDef | ast.FunctionDef)
    }


def _declared(definition: ast.stmt | None) -> Iterator[tuple[str, ast.expr | None]]:
    """The public attributes and methods of a class, each with the annotation of what it gives."""
    if not isinstance(definition, ast.ClassDef):
        return
    for statement in definition.body:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation):
                yield name, annotation
            case ast.FunctionDef(name, returns=returns):
                yield name, returns
    for node in ast.walk(definition):
        match node:
            case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), annotation):
                yield name, annotation
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name, None


def _is_settable(definition: ast.stmt | None, name: str) -> bool:
    """Whether the stub of a native class lets an attribute be assigned."""
    for statement in getattr(definition, "body", ()):
        match statement:
            case ast.AnnAssign(ast.Name(found)) if found == name:
                return True
            case ast.FunctionDef(found, decorator_list=[ast.Attribute(attr="setter")]):
                if found == name:
                    return True
    return False


class _Description:
    def __init__(self, package: ModuleType) -> None:
        self._package = package
        self.facts: Interface = set()
        self.exported: set[type] = set()
        self.returned: set[type] = set()

    def _is_ours(self, thing: Any) -> bool:
        return str(getattr(thing, "__module__", "")).split(".")[0] == self._package.__name__

    def _source(self, thing: Any) -> tuple[ModuleType, ast.stmt | None]:
        # A native class may give the package as its module.
        prefix = f"{self._package.__name__}."
        others = [module for name, module in sys.modules.items() if name.startswith(prefix)]
        for module in (sys.modules[thing.__module__], *others):
            holds_it = any(each is thing for each in vars(module).values())
            if holds_it and (definition := _definitions(module).get(thing.__name__)):
                return module, definition
        return self._package, None

    def _note_returned(self, module: ModuleType, annotation: ast.expr | None) -> None:
        for name in re.findall(r"[\w.]+", ast.unparse(annotation) if annotation else ""):
            found: Any = module
            for part in name.split("."):
                found = getattr(found, part, None)
            if inspect.isclass(found) and self._is_ours(found):
                self.returned.add(found)

    def describe(self, path: str, thing: Any) -> None:
        if inspect.ismodule(thing):
            self.facts.add((path, "module"))
            for name in thing.__all__:
                self.describe(f"{path}.{name}", getattr(thing, name))
        elif inspect.isclass(thing) and self._is_ours(thing):
            self.exported.add(thing)
            self.describe_class(path, thing)
            if constructor := self._constructor(thing):
                self.facts.add((path, constructor))
        elif inspect.isroutine(thing):
            self.facts.add((path, f"def{_signature(thing)}"))
            if self._is_ours(thing):
                module, definition = self._source(thing)
                self._note_returned(module, getattr(definition, "returns", None))
        else:
            self.facts.add((path, "value"))

    def _constructor(self, kind: type) -> str | None:
        if getattr(kind, "_is_protocol", False):
            return None
        for base in filter(self._is_ours, kind.__mro__):
            if {"__init__", "__new__"} & vars(base).keys():
                return f"def{_signature(base)}"
        return None

    def describe_class(self, path: str, kind: type) -> None:
        bases = [each.__name__ for each in kind.__mro__[1:-1]]
        shown = (name for name in bases if name[0] != "_" and name != "Generic")
        self.facts.add((path, listing("extends", shown)))
        members: dict[str, str] = {}
        for base in filter(self._is_ours, reversed(kind.__mro__)):
            module, definition = self._source(base)
            for name, annotation in _declared(definition):
                if not name.startswith("_") or name in ("__call__", "__getitem__", "__iter__"):
                    self._note_returned(module, annotation)
                # A stub's word is taken only for what a native class looks up on request.
                is_native = not str(module.__file__).endswith(".py")
                if not name.startswith("_") and (not is_native or "__getattribute__" in vars(base)):
                    frozen = getattr(getattr(base, "__dataclass_params__", None), "frozen", False)
                    writable = not (frozen or is_native or issubclass(base, tuple))
                    members[name] = "writable " * writable + "attribute"
            for name, member in vars(base).items():
                if isinstance(member, GetSetDescriptorType) and not name.startswith("_"):
                    members[name] = "writable " * _is_settable(definition, name) + "attribute"
                elif fact := _member(name, member, members.get(name, "attribute")):
                    members[name] = fact
        self.facts |= {(f"{path}.{name}", fact) for name, fact in members.items()}


def _member(name: str, member: Any, otherwise: str) -> str | None:
    if name.startswith("_") and name != "__call__":
        # A native class that has == gets all six comparisons, whether they work or not.
        if isinstance(member, WrapperDescriptorType) and re.fullmatch("__([gl][et]|ne)__", name):
            return None
        special = name.startswith("__") and inspect.isroutine(member)
        return "special method" if special and not _MACHINERY.fullmatch(name) else None
    if isinstance(member, property):
        return "writable " * bool(member.fset) + "attribute"
    if isinstance(member, staticmethod | classmethod):
        return f"def{_signature(member.__func__, isinstance(member, classmethod))}"
    if inspect.isroutine(member) and callable(member):
        return f"method{_signature(member, 1)}"
    return otherwise


def interface(package: ModuleType, recorded: set[str]) -> Interface:
    """The interface of `package`, given the names in the snapshot."""
    description = _Description(package)
    description.describe(package.__name__, package)
    done: set[type] = set()
    while waiting := description.returned - done:
        done |= waiting
        for kind in waiting:
            name = f"({kind.__name__})"
            # It keeps this name too once it is exported, so that the export is a mere addition.
            if kind not in description.exported or name in recorded:
                description.describe_class(name, kind)
    return description.facts
