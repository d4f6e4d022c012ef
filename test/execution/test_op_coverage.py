"""Every op of the accepted dialects is tested, or refused with a reason."""

import ast
import re
import subprocess
from pathlib import Path

import harness
import pytest

DIALECTS = """builtin func arith math index ub vector memref tensor linalg affine scf bufferization
gpu cf""".split()
OP = re.compile(rf"\b(?:{'|'.join(DIALECTS)})(?:\.[a-z_0-9]+)+")
PAGE = (harness.ROOT / "docs" / "ops.md").read_text()
REFUSED = set(OP.findall("".join(re.findall(r"^\|.*? \|", PAGE.split("\n## ")[1], re.M))))


@pytest.fixture(scope="module")
def registered():
    listed = subprocess.check_output([harness.BIN / "lanewise-opt", "--list-ops"], text=True)
    return set(filter(OP.fullmatch, listed.split()))


def strings_in(path):
    """Those of a Python file's code: comments and docstrings run nothing."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant)]
    return [str(node.value) for node in constants if node not in docstrings]


def ops_in_tests():
    this = Path(__file__)
    paths = [path for path in this.parent.rglob("*.py") if path != this]
    return set(OP.findall("\n".join(text for path in paths for text in strings_in(path))))


def test_each_op_is_run_or_refused(registered):
    assert sorted(registered - ops_in_tests() - REFUSED) == []


def test_the_tables_list_each_op_once(registered):
    rows = "\n".join(line for line in PAGE.splitlines() if line.startswith("|"))
    assert sorted(OP.findall(rows)) == sorted(registered)


USES = {
    "vector.print": "vector.print %n : index",
    "gpu.printf": 'gpu.printf "hello"',
    "gpu.cluster_id": "%x = gpu.cluster_id x memref.store %x, %m[%n] : memref<4xindex>",
    "gpu.set_default_device": "%i = arith.constant 1 : i32 gpu.set_default_device %i",
    "gpu.create_dn_tensor": """%t = gpu.wait async
        %x, %u = gpu.create_dn_tensor async [%t] %m, %n : index into memref<4xindex>""",
    "func.call_indirect": """%f = func.constant @main : (memref<4xindex>, index) -> ()
        func.call_indirect %f(%m, %n) : (memref<4xindex>, index) -> ()""",
    "cf.br": "cf.br ^next ^next:",
    "builtin.unrealized_conversion_cast": """
        %x = builtin.unrealized_conversion_cast %m : memref<4xindex> to index
        memref.store %x, %m[%n] : memref<4xindex>""",
    "memref.extract_aligned_pointer_as_index": """
        %x = memref.extract_aligned_pointer_as_index %m : memref<4xindex> -> index
        memref.store %x, %m[%n] : memref<4xindex>""",
}


@pytest.mark.parametrize("op", USES)
def test_each_kind_of_refused_op_gets_a_place_and_a_remedy(op):
    assert op in REFUSED
    source = f"func.func @main(%m: memref<4xindex>, %n: index) {{\n{USES[op]}\nreturn }}"
    assert re.match(
        r"<stdin>:\d+:\d+: error: .*(; |first)", harness.refusal(source, "4xindex", "0")
    )
