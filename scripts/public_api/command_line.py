"""The interface of a command, from the help that clap prints. The prose is not part of it."""

import re
import subprocess
from collections.abc import Iterator, Sequence

from public_api.snapshot import Interface, listing

# An entry starts within six columns, and its description is indented further.
_ENTRY = re.compile(r"^ {2,6}(?=\S)", re.MULTILINE)
_FLAG = re.compile(r"(?:(-\w), )?(--?[\w-]+)(\.\.\.)?(?: ?(\[?=?<\S+))?")


def _details(name: str, text: str) -> Iterator[tuple[str, str]]:
    values = re.findall(r"^ +- ([^\s:]+)", text.partition("Possible values:")[2], re.MULTILINE)
    for listed in re.findall(r"\[possible values: ([^\]]*)\]", text):
        values += re.split(r",\s+", listed)
    yield from ((f"{name} {value}", "possible value") for value in values)
    # Those with spaces in them are prose.
    yield from ((name, f"defaults to {each}") for each in re.findall(r"\[default: (\S+)\]", text))
    yield from ((name, f"reads {each}") for each in re.findall(r"\[env: (\w+)", text))
    for listed in re.findall(r"\[alias(?:es)?: ([^\]]*)\]", text):
        yield from ((name, f"also {each}") for each in re.split(r",\s+", listed))


def interface(command: Sequence[str], name: str) -> Interface:
    """The subcommands, arguments, flags and possible values of `command`, under `name`."""
    text = subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout
    (usage,) = re.findall(r"^Usage: (.*)", text, re.MULTILINE)
    # What is in square brackets is optional, and flags between angle brackets are alternatives.
    required = [
        "|".join(re.findall(r"--[\w-]+", each))
        for each in re.findall(r"<--.*?>>|--[\w-]+", re.sub(r"\[.*?\]", "", usage))
    ]
    facts: Interface = set()
    position = 0
    for heading, body in re.findall(r"^(\w[\w ]*):\n((?: .*\n|\n)*)", text, re.MULTILINE):
        for entry in _ENTRY.split(body)[1:]:
            word = entry.split()[0]
            if heading == "Commands":
                if word != "help":
                    facts |= interface([*command, word], f"{name} {word}")
                continue
            if flag := _FLAG.match(entry):
                short, long, repeats, value = flag.groups()
                path = f"{name} {long}"
                facts.add((path, "takes a value" if value else "switch"))
                if value and value.startswith("["):
                    facts.add((path, "needs no value"))
                if value and "|" in value:
                    choices = re.findall(r"[\w-]+", value)
                    facts |= {(f"{path} {each}", "possible value") for each in choices}
                if short:
                    facts.add((path, f"also {short}"))
            else:
                position += 1
                path, repeats = f"{name} #{position}", word.endswith("...")
                facts.add((path, "argument"))
                required += [f"#{position}"] * word.startswith("<")
            if repeats:
                facts.add((path, "repeats"))
            facts.update(_details(path, entry))
    return facts | {(name, listing("requires", required))}
