"""Runs a function on the CPU with Debian's MLIR tools alone: nothing of Lanewise takes part."""

import re
import subprocess

import harness
import numpy as np
from vector_programs import listed, shaped

RUNNER_LIBRARY = "/usr/lib/llvm-22/lib/libmlir_c_runner_utils.so"
PASSES = [
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}",
    "func.func(lower-vector-mask,lower-vector-multi-reduction)",
    "convert-vector-to-scf{full-unroll}",
    "expand-strided-metadata",
    "lower-affine",
    "arith-expand",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
]


def pipe(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=120)
    assert done.returncode == 0, f"{command[0]}: {done.stderr.decode()[:3000]}"
    return done.stdout


def caller(program, inputs):
    """A function that calls `main` and writes its memrefs, then its results, to standard output."""
    types = [parameter.split(": ", 1)[1] for parameter in program.parameters]
    lines, dumps = [], []

    def dump(name, type_text, array):
        address = f"memref.extract_aligned_pointer_as_index {name} : {type_text} -> index"
        write = f"func.call @write(%out, {name}_at, {name}_bytes) : (i32, index, index) -> index"
        size = f"arith.constant {array.nbytes} : index"
        dumps.extend([f"{name}_at = {address}", f"{name}_bytes = {size}", write])

    def copy_out(name, tensor, array, element):
        static, memref = (shaped(kind, array.shape, element) for kind in ("tensor", "memref"))
        lines.append(f"{name} = memref.alloc() : {memref}")
        lines.append(
            f"bufferization.materialize_in_destination {tensor} in writable {name}"
            f" : ({static}, {memref}) -> ()"
        )
        return memref

    for i, (type_text, array) in enumerate(zip(types, inputs, strict=True)):
        if type_text == "index":
            lines.append(f"%a{i} = arith.constant {array} : index")
            continue
        element = re.match(r"\w+<(?:[\d?]+x)*(\w+)", type_text)[1]
        tensor = shaped("tensor", array.shape, element)
        lines.append(f'%t{i} = arith.constant dense<"0x{array.tobytes().hex()}"> : {tensor}')
        if type_text.startswith("tensor"):
            lines.append(f"%a{i} = tensor.cast %t{i} : {tensor} to {type_text}")
            continue
        memref = copy_out(f"%m{i}", f"%t{i}", array, element)
        lines.append(f"%a{i} = memref.cast %m{i} : {memref} to {type_text}")
        dump(f"%m{i}", memref, array)

    results = program.results
    lines.append(
        f"{f'%r:{len(results)} = ' * bool(results)}"
        f"func.call @main({listed(f'%a{i}' for i in range(len(types)))})"
        f" : ({listed(types)}) -> ({listed(result.type for result in results)})"
    )
    for i, result in enumerate(results):
        static = shaped("tensor", result.shape, result.element)
        lines.append(f"%s{i} = tensor.cast %r#{i} : {result.type} to {static}")
        dump(f"%o{i}", copy_out(f"%o{i}", f"%s{i}", result.data, result.element), result.data)
    head = ["func.func private @write(i32, index, index) -> index", "func.func @caller() {"]
    return "\n".join([*head, "%out = arith.constant 1 : i32", *lines, *dumps, "return }"])


def run(module, program, inputs):
    """`module` is what a pass printed for `program`, a tile program of vector_programs.py."""
    text = module[: module.rindex("}")] + caller(program, inputs) + "}"
    lowered = pipe(["mlir-opt-22", f"--pass-pipeline=builtin.module({','.join(PASSES)})"], text)
    runner = ["mlir-runner-22", "-e", "caller", "--entry-point-result=void"]
    written = pipe([*runner, f"--shared-libs={RUNNER_LIBRARY}"], lowered.decode())
    arrays = []
    for like in [*program.buffers.values(), *(result.data for result in program.results)]:
        arrays.append(np.frombuffer(written[: like.nbytes], like.dtype).reshape(like.shape))
        written = written[like.nbytes :]
    count = len(program.buffers)
    return harness.Outputs(arrays[count:], dict(zip(program.buffers, arrays, strict=False)))
