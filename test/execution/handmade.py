"""Compiled folders written by hand, to test the runtime without the compiler."""

import json
from pathlib import Path

import harness

# Workgroup i sets word i of binding 1 to word i of binding 0 plus the push constant.
ADD = """
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %group
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %group BuiltIn WorkgroupId
OpDecorate %words ArrayStride 4
OpDecorate %buffer Block
OpMemberDecorate %buffer 0 Offset 0
OpDecorate %push Block
OpMemberDecorate %push 0 Offset 0
OpDecorate %from DescriptorSet 0
OpDecorate %from Binding 0
OpDecorate %from NonWritable
OpDecorate %to DescriptorSet 0
OpDecorate %to Binding 1
%void = OpTypeVoid
%action = OpTypeFunction %void
%word = OpTypeInt 32 0
%triple = OpTypeVector %word 3
%words = OpTypeRuntimeArray %word
%buffer = OpTypeStruct %words
%push = OpTypeStruct %word
%to_triple = OpTypePointer Input %triple
%to_buffer = OpTypePointer StorageBuffer %buffer
%to_word = OpTypePointer StorageBuffer %word
%to_push = OpTypePointer PushConstant %push
%zero = OpConstant %word 0
%group = OpVariable %to_triple Input
%from = OpVariable %to_buffer StorageBuffer
%to = OpVariable %to_buffer StorageBuffer
%pushed = OpVariable %to_push PushConstant
%main = OpFunction %void None %action
%start = OpLabel
%ids = OpLoad %triple %group
%i = OpCompositeExtract %word %ids 0
%constants = OpLoad %push %pushed
%addend = OpCompositeExtract %word %constants 0
%source = OpAccessChain %to_word %from %zero %i
%value = OpLoad %word %source
%sum = OpIAdd %word %value %addend
%destination = OpAccessChain %to_word %to %zero %i
OpStore %destination %sum
OpReturn
OpFunctionEnd
"""
SIZE = "arg0.dim0"


def step(name: str, **fields: object) -> dict:
    return {"step": name, **fields}


def allocate(buffer: int, words: object = SIZE) -> dict:
    return step("allocate", buffer=buffer, bytes=["mul", words, 4])


def add(source: int, destination: int, addend: object, words: object = SIZE) -> dict:
    buffers = [source, destination]
    return step(
        "dispatch", kernel=0, workgroups=[words, 1, 1], buffers=buffers, push_constants=[addend]
    )


def copy(source: int, destination: int, words: object = SIZE, to_offset: int = 0) -> dict:
    ends = {"from": source, "from_offset": 0, "to": destination, "to_offset": to_offset}
    return step("copy", **ends, bytes=["mul", words, 4])


def write_folder(folder: Path, plan: list[dict], kernel: dict | None = None, **changes) -> Path:
    """By default buffer 0 is a memref<?xi32> argument, 1 to 3 are temporaries, and 4 is [7, 9]."""
    harness.tool("spirv-as", "--target-env", "vulkan1.1", "-o", folder / "add.spv", "-", stdin=ADD)
    (folder / "data.bin").write_bytes(bytes([0, 7, 0, 0, 0, 9, 0, 0, 0]))
    add_kernel = {
        "name": "add",
        "file": "add.spv",
        "workgroup_size": [1, 1, 1],
        "subgroup_size": 0,
        "workgroup_bytes": 0,
        "push_constant_words": 1,
        "bindings": ["read", "read_write"],
    }
    constant = {"kind": "constant", "offset": 1, "bytes": 8}
    manifest = {
        "format": 1,
        "entry": "main",
        "target": "baseline",
        "features": [],
        "matrices": [],
        "safe_under_loop_limit": True,
        "arguments": [{"kind": "memref", "element": "i32", "shape": [-1], "buffer": 0}],
        "results": [],
        "buffers": [{"kind": "argument"}, *[{"kind": "temporary"}] * 3, constant],
        "kernels": [add_kernel | (kernel or {})],
        "data": {"file": "data.bin"},
        "plan": plan,
    }
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))
    return folder


def identity(folder: Path, element: str, rank: int) -> Path:
    """A program that leaves its one memref argument as it is."""
    argument = {"kind": "memref", "element": element, "shape": [-1] * rank, "buffer": 0}
    return write_folder(folder, [], arguments=[argument])
