"""Compile recorded launches without a GPU. The interpreter must be off, so this is a program."""

import json
import pickle
import sys
from importlib import import_module
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

# The most shared memory that a program may ask for on an A100 and on an H100.
SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}


def compile_launch(module, name, types, constants_by_path, settings):
    kernel = getattr(import_module(module), name)
    named = {key: value for key, value in settings if key in kernel.arg_names}
    options = {key: value for key, value in settings if key not in named}
    signature = dict(zip(kernel.arg_names, types + ("constexpr",) * len(named), strict=True))
    constants = dict(constants_by_path)
    constants |= {(kernel.arg_names.index(key),): value for key, value in named.items()}
    for architecture, most_shared in SHARED_BYTES.items():
        source = ASTSource(kernel, signature, constants)
        target = GPUTarget("cuda", architecture, 32)
        compiled = triton.compile(source, target=target, options=options)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= most_shared, name
        yield compiled.asm["ptx"]


if __name__ == "__main__":
    ptx = {}
    for launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        ptx.setdefault(launch[1], []).extend(compile_launch(*launch))
    Path(sys.argv[2]).write_text(json.dumps(ptx))
