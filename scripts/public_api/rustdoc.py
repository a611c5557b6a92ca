"""Runs rustdoc for its JSON, on what clippy has left in the target directory.

`cargo doc` would check every crate again: it selects other features than `--all-targets` does, and
build scripts run again when they see RUSTC_BOOTSTRAP, which JSON needs on a stable compiler.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# As in scripts/test, so that there is nothing left to check.
_CLIPPY = "cargo clippy --locked --workspace --all-targets --message-format=json-render-diagnostics"


def _output(command: Sequence[str], root: Path, variables: Mapping[str, str] | None = None) -> str:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command[:2])} failed")
    return done.stdout


def document(
    root: Path, name: str, arguments: Sequence[str], variables: Mapping[str, str] | None = None
) -> Any:
    """The JSON of the library `name`, from rustdoc with these arguments."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["rustdoc", f"--crate-name={name}", "--crate-type=lib", "--cap-lints=allow"]
        command += ["-Zunstable-options", "--output-format=json", "-o", folder, *arguments]
        _output(command, root, {"RUSTC_BOOTSTRAP": "1", **(variables or {})})
        return json.loads(Path(folder, f"{name}.json").read_bytes())


def _checked_libraries(root: Path) -> dict[str, Any]:
    """Cargo's message about each package's library, leaving out builds for build scripts' use."""
    lines = _output([*_CLIPPY.split(), "--quiet", "--", "-D", "warnings"], root).splitlines()
    return {
        message["package_id"]: message
        for message in map(json.loads, lines)
        if message["reason"] == "compiler-artifact"
        and not message["profile"]["test"]
        and (
            "proc-macro" in message["target"]["kind"]
            or ({"lib", "rlib"} & {*message["target"]["kind"]})
            and message["filenames"][0].endswith(".rmeta")
        )
    }


def crates(root: Path, package: str) -> dict[str, Any]:
    """The JSON of `package` and of the workspace's crates below it, by crate name."""
    libraries = _checked_libraries(root)
    host = _output(["rustc", "--print=host-tuple"], root).strip()
    query = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"]
    metadata = json.loads(_output(query, root))
    packages = {each["id"]: each for each in metadata["packages"]}
    members = metadata["workspace_members"]
    needs = {
        node["id"]: [each for each in node["deps"] if any(not k["kind"] for k in each["dep_kinds"])]
        for node in metadata["resolve"]["nodes"]
    }
    wanted = [member for member in members if packages[member]["name"] == package]
    for member in wanted:
        wanted += ({each["pkg"] for each in needs[member]} & set(members)) - set(wanted)

    def run(member: str) -> tuple[str, Any]:
        library, about = libraries[member], packages[member]
        target = library["target"]
        arguments = [target["src_path"], f"--edition={target['edition']}"]
        arguments += [f"-Ldependency={Path(library['filenames'][0]).parent}"]
        arguments += [f'--cfg=feature="{feature}"' for feature in library["features"]]
        for each in needs[member]:
            arguments.append(f"--extern={each['name']}={libraries[each['pkg']]['filenames'][0]}")
        variables = {f"CARGO_PKG_{key.upper()}": about[key] for key in ("name", "version")}
        variables["CARGO_MANIFEST_DIR"] = str(Path(about["manifest_path"]).parent)
        return target["name"], document(root, target["name"], arguments, variables)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(pool.map(run, wanted))
