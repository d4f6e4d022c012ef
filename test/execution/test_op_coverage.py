"""Every op of the `vector`, `arith` and `math` dialects is tested, or refused with a reason."""

import ast
import re
import subprocess
from pathlib import Path

import harness
import pytest

OP = re.compile(r"\b(?:vector|arith|math)(?:\.[a-z_0-9]+)+")
PAGE = (harness.ROOT / "docs" / "ops.md").read_text()
REFUSED = dict(re.findall(r"^\| `(\S+)` \| (.*) \|$", PAGE.split("\n## ")[1], re.M))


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
    texts = [
        text for path in this.parent.rglob("*.py") if path != this for text in strings_in(path)
    ]
    texts += [re.sub("//.*", "", path.read_text()) for path in this.parent.rglob("*.mlir")]
    return set(OP.findall("\n".join(texts)))


def test_each_op_is_run_or_refused(registered):
    assert sorted(registered - ops_in_tests() - set(REFUSED)) == []


def test_the_tables_list_each_op_once(registered):
    rows = "\n".join(line for line in PAGE.splitlines() if line.startswith("|"))
    assert sorted(OP.findall(rows)) == sorted(registered)


def test_refused_ops_are_refused():
    uses = {"vector.print": "vector.print %v : vector<4xf32>"}
    assert uses.keys() == REFUSED.keys()
    for op, use in uses.items():
        source = f"func.func @main(%v: vector<4xf32>) {{\n{use}\nreturn }}"
        assert op in harness.refusal(source, "4xf32=1 2 3 4")
