"""What each process of `test_distributed.py` runs: `ranks.py SCENE ENGINE FOLDER [ARGUMENT...]`.

It writes its process id to FOLDER/pid.RANK, and what it finds to FOLDER/found.RANK.
"""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import ringfold as rf
from ringfold import command

SCENE, ENGINE, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
RANK = int(os.environ["RANK" if ENGINE == "torch" else "PMI_RANK"])
FILES = Path(os.environ["RINGFOLD_TEST_FILES"])


def connect(**options):
    return (rf.distributed.from_torch if ENGINE == "torch" else rf.distributed.from_mpi)(**options)


def first(make):
    return make() if RANK == 0 else None


def raised(call):
    try:
        call()
    except rf.Error as error:
        return [type(error).__name__, str(error)]


def everything():
    """Both partitions, FHElium's programs and the faults that a group outlives, in one launch."""
    group, model, found = connect(), rf.load(FILES / "model.rf"), {}
    keys = first(lambda: rf.EvaluationKeys.load(FILES / "eval.keys"))

    if ENGINE == "torch":
        second = connect(timeout=77)
        second.barrier()
        assert second.traffic == group.traffic and second.timeout == 77 != group.timeout

    wrong = rf.load(FILES / "other.rf") if RANK == group.size - 1 else model
    found["wrong model"] = raised(lambda: wrong.server(keys, group=group))
    own_keys = FILES / "stranger.keys" if RANK == 1 else keys
    found["wrong keys"] = raised(lambda: model.server(own_keys, group=group))
    for partition in ("batch", "model"):
        if RANK == 2:
            server = rf.distributed.join(group)
        else:
            server = model.server(keys, group=group, partition=partition)
        found[partition] = [server.key_bytes, server.weight_bytes]
        found[f"{partition} without input"] = raised(server.run)
        for count in (7, 1):
            results = server.run(first(lambda: rf.Encrypted.load(FILES / f"{count}.ct")))  # noqa: B023
            assert (results is None) == (RANK != 0)
            first(lambda: results.save(FOLDER / f"{partition}.{count}.ct"))  # noqa: B023

    engine = rf.Engine(model.parameters, public_key=rf.PublicKey.load(FILES / "public.key"))
    a, b = (rf.Ciphertext.load(FILES / f"{name}{RANK}.ct") for name in "ab")
    for path in map(Path, sys.argv[4:]):
        program = rf.ir.load(path)
        total, rank, size = program.run(a, b, group, workspace={"engine": engine})
        again = program.run(a, b, workspace={"engine": engine, "resources": {"group": group}})
        assert (rank, size) == (RANK, group.size) and again[0].to_bytes() == total.to_bytes()
        total.save(FOLDER / f"{path.stem}.{RANK}.ct")
    return found


def stopping():
    """The last rank sends itself a signal in the middle of a long run."""
    group, model = connect(), rf.load(FILES / "model.rf")
    group.barrier()
    group = connect(timeout=2)
    server = model.server(first(lambda: FILES / "eval.keys"), group=group, partition=sys.argv[5])
    arguments = first(lambda: rf.Encrypted.load(FILES / "7.ct"))

    def stop():
        (FOLDER / "stopped").write_text(str(time.time()))
        os.kill(os.getpid(), signal.Signals[sys.argv[4]])

    if RANK == group.size - 1:
        threading.Timer(0.3, stop).start()
    while not (error := raised(lambda: server.run(arguments))):
        pass
    return {"error": error, "at": time.time(), "later": raised(group.barrier)}


def raising():
    """The last rank fails in code of its own, while the others wait for it without a limit."""
    group = connect(timeout=float("inf"))
    if RANK == group.size - 1:
        raise {"KeyError": KeyError, "SystemExit": SystemExit}[sys.argv[4]](1)
    return raised(group.barrier)


def cli():
    """The command, with RANK in an argument replaced."""
    sys.argv[1:] = [argument.replace("RANK", str(RANK)) for argument in sys.argv[4:]]
    raise SystemExit(command.main())


if __name__ == "__main__":
    (FOLDER / f"pid.{RANK}").write_text(str(os.getpid()))
    findings = {own.__name__: own for own in (everything, stopping, raising, cli)}[SCENE]()
    (FOLDER / f"found.{RANK}").write_text(json.dumps(findings))
