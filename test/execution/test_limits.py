"""Past a limit, a program is refused in little time and memory; within it, it runs."""

import resource
import subprocess

import harness
import numpy as np
import pytest

MANY = 100_000


def nested_loops(depth):
    loops = "".join(f"scf.for %i{i} = %c0 to %n step %c1 {{\n" for i in range(depth))
    return f"""func.func @main(%m: memref<9xi32>, %n: index) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    {loops} %v = vector.load %m[%c0] : memref<9xi32>, vector<8xi32>
    vector.store %v, %m[%c1] : memref<9xi32>, vector<8xi32> {"}" * depth} return }}"""


def calls(depth, each):
    """Each function calls the next one so many times."""
    functions = [
        f"func.func @f{i}() {{ {f'call @f{i + 1}() : () -> () ' * each} return }}"
        for i in range(depth)
    ]
    return "\n".join([*functions, f"func.func @f{depth}() {{ return }}"]).replace("@f0", "@main")


def doubled(kind, times=1):
    adds = "".join(f"%v{i + 1} = arith.addf %v{i}, %v0 : {kind}\n" for i in range(times))
    return f"func.func @main(%v0: {kind}) -> {kind} {{\n{adds}return %v{times} : {kind} }}"


def aliases():
    chain = "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(MANY))
    return f"#a0 = [1]\n{chain}func.func @main() attributes {{a.b = #a{MANY}}} {{ return }}"


PAST = {
    "loops": (lambda: nested_loops(150), "nested more than 100 deep"),
    "brackets": (lambda: nested_loops(MANY), "nested more than 1000 deep"),
    "operators": (lambda: f"#m = affine_map<(i) -> ({'i mod 3 + ' * MANY}i)>", "1000 deep"),
    "types": (lambda: f"!t = {'tuple<' * MANY}{'>' * MANY}", "1000 deep"),
    "aliases": (aliases, "1000 deep"),
    "calls": (lambda: calls(5000, 1), "nested more than 100 deep"),
    "inlined-ops": (lambda: calls(60, 2), "more than 250000 ops"),
    "ops": (lambda: doubled("f32", 3 * MANY), "more than 250000 ops"),
    "rank": (lambda: doubled(f"tensor<{'?x' * 200}f32>"), "the limit is 32"),
    "vector": (lambda: doubled("vector<65536x65536xf32>"), "a vector this large"),
}


@pytest.mark.parametrize("name", PAST)
def test_refused(name):
    source, message = PAST[name]
    command = [harness.BIN / "lanewise", "compile", "-", "--target=mali", "--compile-to=emit"]
    done = subprocess.run(
        command,
        input=source(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (20, 20)),
    )
    assert done.returncode == 1 and message in done.stderr, done.stderr[:500]


def test_deep_loops_compile():
    assert harness.compile_for(nested_loops(95), "nvidia").text.count("OpLoopMerge") == 95


def test_brackets_in_strings_and_comments_do_not_count():
    text = "(" * 2000
    source = f"""// {text}
    func.func @main(%x: f32) -> f32 attributes {{a.b = "\\"{text}\\\\", a.c = "{text}"}} {{
      return %x : f32 }}"""
    assert harness.run(source, np.float32(2)).results[0] == 2
