"""The manual's recipes for two hosts, across two network namespaces that are set up as Debian is."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ringfold as rf

ADDRESSES = {"node0": "192.0.2.1", "node1": "192.0.2.2"}
ROWS = np.random.default_rng(0).uniform(-1, 1, (6, 8))
EVAL = "-m ringfold eval model.rf --evaluation-keys eval.keys --input x.ct -o y.ct --timeout 120"
# `on HOST WORDS...` runs the words there, as ssh would. MPICH gives ssh the option -x.
ON = """#!/bin/sh
[ "$1" != -x ] || shift
host=$1
shift
exec ip netns exec {prefix}$host unshare --uts --mount sh -ec "hostname $host
    mount --bind {folder}/$host.hosts /etc/hosts
    mount --bind {folder}/nsswitch.conf /etc/nsswitch.conf
    exec $*"
"""


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """A folder with the script `on`. Each host's own name is loopback, and it has a second network."""
    folder, prefix = tmp_path_factory.mktemp("hosts"), f"ringfold-{os.getpid()}-"
    (folder / "on").write_text(ON.format(prefix=prefix, folder=folder))
    (folder / "on").chmod(0o755)
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True)

    def remove(name):
        for pid in subprocess.check_output(["ip", "netns", "pids", name]).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        ip(f"netns delete {name}")

    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2")
    with contextlib.ExitStack() as stack:
        try:
            for host in ADDRESSES:
                names = {"localhost": "127.0.0.1", **ADDRESSES, host: "127.0.1.1"}
                lines = (f"{address} {name}\n" for name, address in names.items())
                (folder / f"{host}.hosts").write_text("".join(lines))
                ip(f"netns add {prefix}{host}")
                stack.callback(remove, prefix + host)
            ip(f"-n {prefix}node0 link add lan type veth peer name lan netns {prefix}node1")
            for host, address in ADDRESSES.items():
                ip(f"-n {prefix}{host} link add spare type veth peer name spare-end")
                ip(f"-n {prefix}{host} address add 198.51.100.1/24 dev spare")
                ip(f"-n {prefix}{host} address add {address}/24 dev lan")
                for link in ("lo", "lan", "spare", "spare-end"):
                    ip(f"-n {prefix}{host} link set {link} up")
                subprocess.run([folder / "on", host, "true"], check=True, capture_output=True)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr}")
        yield folder


def run_on(hosts, folder, *commands):
    """The output of `commands`, each a host and its words, which run at once and must succeed."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GLOO_")}
    variables |= {"RINGFOLD_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with (folder / "log").open("w") as log:
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        processes = [
            subprocess.Popen([hosts / "on", *command], cwd=folder, env=variables, **options)
            for command in commands
        ]
    statuses = [process.wait(240) for process in processes]
    assert not any(statuses), (folder / "log").read_text()
    return (folder / "log").read_text()


def torchrun(hosts):
    start = f"{sys.executable} -m torch.distributed.run --nnodes 2 --nproc-per-node 1"
    place = "--master-addr node0 --master-port 29500"
    return [
        (f"node{rank}", f"{start} --node-rank {rank} {place} {EVAL} --distributed torch")
        for rank in (0, 1)
    ]


def mpiexec(hosts):
    start = f"{Path(sys.executable).with_name('mpiexec')} -launcher ssh -launcher-exec {hosts}/on"
    words = f"{sys.executable} {EVAL} --distributed mpi --partition model"
    return [("node0", f"{start} -n 2 -hosts node0,node1 {words}")]


@pytest.mark.parametrize("recipe", [torchrun, mpiexec])
def test_the_recipe_works_where_a_hosts_name_is_loopback(hosts, tmp_path, recipe):
    model = rf.compile(lambda x: x * x - x, ROWS, batch_size=1)
    client = model.client()
    model.save(tmp_path / "model.rf")
    client.evaluation_keys.save(tmp_path / "eval.keys")
    client.encrypt(ROWS).save(tmp_path / "x.ct")
    assert "on 2 ranks" in run_on(hosts, tmp_path, *recipe(hosts))
    found = client.decrypt(rf.Encrypted.load(tmp_path / "y.ct"))
    assert np.abs(found - (ROWS * ROWS - ROWS)).max() <= model.report.tolerance


@pytest.mark.parametrize(
    ("master", "others", "chosen"),
    [
        ("node0", [""], "None"),
        ("192.0.2.1", [""], "None"),
        ("node0", ["", "192.0.2.2"], "lan"),
        ("192.0.2.1", ["192.0.2.2"], "lan"),
        ("node1", [""], "lan"),
    ],
)
def test_only_a_job_with_another_host_leaves_loopback(hosts, tmp_path, master, others, chosen):
    (tmp_path / "choose.py").write_text(f"""
import os, types
from ringfold.distributed.rendezvous import choose_interface
addresses = ["", *{others}]
store = types.SimpleNamespace(set=lambda *_: None, get=lambda key: addresses[int(key[-1])].encode())
os.environ["MASTER_ADDR"] = "{master}"
choose_interface(store, 0, len(addresses))
print(os.environ.get("GLOO_SOCKET_IFNAME"))
""")
    assert run_on(hosts, tmp_path, ("node0", f"{sys.executable} choose.py")).strip() == chosen
