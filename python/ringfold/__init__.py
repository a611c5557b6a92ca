"""Run ordinary tensor programs on CKKS-encrypted data.

`compile` turns a model into one that runs on ciphertexts, within a tolerance. Every level below it
is open: the `Pipeline` of passes, the Program in `ir`, the interpreter in `interp`, and the scheme
itself in the `Engine`.
"""

from ringfold import _native_errors, distributed, interp, ir  # noqa: F401
from ringfold._core import (
    Ciphertext,
    Compilation,
    Encrypted,
    Engine,
    EvaluationKeys,
    Explanation,
    Parameters,
    Plaintext,
    Program,
    PublicKey,
    Report,
    SecretKey,
    __version__,
)
from ringfold.capture import (
    CaptureResult,
    elementwise,
    encrypted,
    message,
    plaintext,
    static,
    trace,
)
from ringfold.compiler import compile
from ringfold.devices import limit_device_memory
from ringfold.errors import (
    DeviceError,
    Error,
    ExecutionError,
    FileError,
    IncompatibleKeysError,
    InputError,
    KeyMismatchError,
    LimitError,
    ParseError,
    ProgramNotReadyError,
    RangeError,
    RankLostError,
    ServiceError,
    StructureError,
    ToleranceError,
    UnsupportedError,
)
from ringfold.model import Client, Flooding, Model, Server, load, load_client
from ringfold.passes import Pipeline, default_pipeline
from ringfold.remote import Remote, connect
from ringfold.reports import (
    DecisionRecord,
    Diagnostic,
    PassReport,
    PassResult,
    PassStats,
    ReadinessReport,
)
from ringfold.specializations import jit
from ringfold.store import ArtifactStore, load_compilation, save_compilation
from ringfold.workspace import Workspace

CompileWorkspace = Workspace

__all__ = [
    "ArtifactStore",
    "CaptureResult",
    "Ciphertext",
    "Client",
    "Compilation",
    "CompileWorkspace",
    "DecisionRecord",
    "DeviceError",
    "Diagnostic",
    "Encrypted",
    "Engine",
    "Error",
    "EvaluationKeys",
    "ExecutionError",
    "Explanation",
    "FileError",
    "Flooding",
    "IncompatibleKeysError",
    "InputError",
    "KeyMismatchError",
    "LimitError",
    "Model",
    "Parameters",
    "ParseError",
    "PassReport",
    "PassResult",
    "PassStats",
    "Pipeline",
    "Plaintext",
    "Program",
    "ProgramNotReadyError",
    "PublicKey",
    "RangeError",
    "RankLostError",
    "ReadinessReport",
    "Remote",
    "Report",
    "SecretKey",
    "Server",
    "ServiceError",
    "StructureError",
    "ToleranceError",
    "UnsupportedError",
    "Workspace",
    "__version__",
    "compile",
    "connect",
    "default_pipeline",
    "distributed",
    "elementwise",
    "encrypted",
    "interp",
    "ir",
    "jit",
    "limit_device_memory",
    "load",
    "load_client",
    "load_compilation",
    "message",
    "plaintext",
    "save_compilation",
    "static",
    "trace",
]
