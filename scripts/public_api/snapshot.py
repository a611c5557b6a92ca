"""A snapshot is a sorted file of lines, each a name, two spaces and a fact about that name.

A recorded fact must still hold, as it is or in a wider form. Whatever is not known to be wider
counts as a break.
"""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

Interface: TypeAlias = set[tuple[str, str]]

_HEADER = "# Written by scripts/api. See docs/contributing.md.\n"
# Facts that list things, by whether the list may gain members or lose them.
_GROWING = ("implements", "extends")
_SHRINKING = ("requires",)


def listing(verb: str, members: Iterable[str]) -> str:
    """A fact that lists things, in no order of their own."""
    return f"{verb} {' + '.join(sorted(set(members))) or 'nothing'}"


def _members(fact: str) -> set[str]:
    return set(fact.partition(" ")[2].split(" + ")) - {"nothing"}


def _takes_every_call(old: ast.arguments, new: ast.arguments) -> bool:
    def optional(of: ast.arguments) -> set[ast.arg]:
        last = zip(reversed(of.posonlyargs + of.args), of.defaults, strict=False)
        keywords = zip(of.kwonlyargs, of.kw_defaults, strict=True)
        return {parameter for parameter, default in (*last, *keywords) if default}

    positional = new.posonlyargs + new.args
    by_name = {each.arg: each for each in new.args + new.kwonlyargs}
    successors = dict(zip(old.posonlyargs + old.args, positional, strict=False))
    extra = len(positional) - len(old.posonlyargs + old.args)
    if extra < 0 or (old.vararg and (extra or not new.vararg)) or (old.kwarg and not new.kwarg):
        return False
    for each in old.args + old.kwonlyargs:
        named = by_name.get(each.arg)
        if not named or successors.setdefault(each, named) is not named:
            return False
    always_given = {now for was, now in successors.items() if was not in optional(old)}
    return set(positional + new.kwonlyargs) <= always_given | optional(new)


def _parameters(signature: str) -> ast.arguments:
    (function,) = ast.parse(f"def f{signature}: ...").body
    assert isinstance(function, ast.FunctionDef)
    return function.args


def keeps(old: str, new: str) -> bool:
    """Whether code that relies on the fact `old` works where `new` holds."""
    if new in (old, f"const {old}", f"writable {old}"):
        return True
    verb, new_verb = (re.split("[ (]", fact)[0] for fact in (old, new))
    if verb != new_verb:
        return False
    if verb in _GROWING:
        return _members(old) <= _members(new)
    if verb in _SHRINKING:
        return _members(old) >= _members(new)
    if verb in ("def", "method"):
        return _takes_every_call(*(_parameters(fact.removeprefix(verb)) for fact in (old, new)))
    return False


def read(path: Path) -> Interface:
    """What the snapshot records, which is nothing if there is none."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    parts = (line.partition("  ") for line in lines if line and not line.startswith("#"))
    return {(name, fact) for name, _, fact in parts}


def hold(path: Path, found: Interface, *, bless: bool = False, accept: bool = False) -> bool:
    """Prints how `found` differs from the snapshot, and says whether they agree in the end.

    `bless` writes the snapshot again unless something is broken, and `accept` even then.
    """
    recorded = read(path)
    added = found - recorded
    broken = 0
    for name, old in sorted(recorded - found):
        facts = sorted(fact for other, fact in added if other == name)
        wider = [fact for fact in facts if keeps(old, fact)]
        broken += not wider
        print(f"{'widened' if wider else 'CHANGED' if facts else 'REMOVED'}: {name}")
        print(f"    was  {old}")
        for fact in wider or facts:
            print(f"    now  {fact}")
    changed = {name for name, _ in recorded - found}
    for name, fact in sorted(added):
        if name not in changed:
            print(f"added: {name}  {fact}")

    label = f"{path.parent.name}/{path.name}"
    if broken and not accept:
        print(
            f"{label}: {broken} removed or changed in a way that breaks users' code. "
            "Put them back, or, if no release has had them, run scripts/api --accept-removals."
        )
        return False
    if found == recorded:
        print(f"{label}: all {len(found)} lines hold")
        return True
    if not (bless or accept):
        print(f"{label}: the additions are not recorded. Run RINGFOLD_BLESS=1 scripts/api.")
        return False
    lines = (f"{name}  {fact}\n" for name, fact in sorted(found))
    path.write_text(_HEADER + "".join(lines), encoding="utf-8")
    print(f"{label}: written, with {broken} removed or changed")
    return True
