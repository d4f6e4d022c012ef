"""Every op of the accepted dialects is run by a test, or refused with a reason.

conftest.py applies op_coverage.py when a run of the whole suite ends.
"""

import re

import harness
import numpy as np
import op_coverage
import pytest
from op_coverage import OP


def test_only_an_op_of_a_program_that_ran_counts(tmp_path, monkeypatch):
    monkeypatch.setenv(op_coverage.FOLDER, str(tmp_path))
    source = """// math.sin
    func.func @main(%x: f32) -> f32 {
      %y = math.absf %x {note = "math.cos"} : f32
      return %y : f32
    }
    func.func private @unused(%x: f32) -> f32 {
      %y = math.exp %x : f32
      return %y : f32
    }"""
    assert harness.run(source, np.float32(-2)).results[0] == 2
    harness.compile_for(source.replace("absf", "tan"), "baseline")
    harness.refusal(source.replace("absf", "tanh"))
    missing = op_coverage.never_run(harness.BIN)
    assert {"math.sin", "math.cos", "math.tan", "math.tanh", "math.exp"} < set(missing)
    assert not {"math.absf", "func.return", "vector.print"} & set(missing)


def test_the_tables_list_each_op_once():
    rows = "\n".join(
        line for line in op_coverage.PAGE.read_text().splitlines() if line.startswith("|")
    )
    assert sorted(OP.findall(rows)) == sorted(op_coverage.registered(harness.BIN))


USES = {
    "vector.print": "vector.print %n : index",
    "gpu.printf": 'gpu.printf "hello"',
    "gpu.cluster_id": "%x = gpu.cluster_id x memref.store %x, %m[%n] : memref<4xindex>",
    "gpu.set_default_device": "%i = arith.constant 1 : i32 gpu.set_default_device %i",
    "gpu.create_dn_tensor": """%t = gpu.wait async
        %x, %u = gpu.create_dn_tensor async [%t] %m, %n : index into memref<4xindex>""",
    "func.call_indirect": """%f = func.constant @main : (memref<4xindex>, index) -> ()
        func.call_indirect %f(%m, %n) : (memref<4xindex>, index) -> ()""",
    "builtin.unrealized_conversion_cast": """
        %x = builtin.unrealized_conversion_cast %m : memref<4xindex> to index
        memref.store %x, %m[%n] : memref<4xindex>""",
    "memref.extract_aligned_pointer_as_index": """
        %x = memref.extract_aligned_pointer_as_index %m : memref<4xindex> -> index
        memref.store %x, %m[%n] : memref<4xindex>""",
}


@pytest.mark.parametrize("op", USES)
def test_each_kind_of_refused_op_gets_a_place_and_a_remedy(op):
    assert op in op_coverage.refused()
    source = f"func.func @main(%m: memref<4xindex>, %n: index) {{\n{USES[op]}\nreturn }}"
    assert re.match(
        r"<stdin>:\d+:\d+: error: .*(; |first)", harness.refusal(source, "4xindex", "0")
    )
