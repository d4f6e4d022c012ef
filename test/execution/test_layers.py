"""The check of layers, which scripts/lint runs."""

import shutil
import subprocess
import sys

import harness
import pytest

pytestmark = pytest.mark.skipif(harness.AT_HAND, reason="the bundle has no source")


def check(lib):
    script = harness.ROOT / "scripts" / "check_layers.py"
    return subprocess.run([sys.executable, script, lib], capture_output=True, text=True)


def test_the_tree_keeps_its_layers():
    done = check(harness.ROOT / "lib")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("Import/Import.cpp", '#include "Legalize/Legalize.h"', "Import may not include Legalize"),
        ("Analysis/Index.h", '#include "../Tile/Nest.h"', "Analysis may not include Tile"),
        (
            "Tile/Fusion/Legality.h",
            '#include "lanewise/Runtime.h"',
            "Tile may not include lanewise",
        ),
        ("Runtime/Queue.cpp", '#include "llvm/ADT/Twine.h"', "Runtime may not include llvm"),
        ("Program/Plan.cpp", "#include <vulkan/vulkan.h>", "Program may not include vulkan"),
        ("CMakeLists.txt", "lanewise_layer(Layout USES Tile)", "Tile, which is not below it"),
        ("CMakeLists.txt", "lanewise_layer(Emit STAGE USES Plan)", "Emit uses the stage Plan"),
    ],
)
def test_a_line_against_the_order_fails(tmp_path, file, line, message):
    lib = shutil.copytree(harness.ROOT / "lib", tmp_path / "lib")
    (lib / file).write_text((lib / file).read_text() + line + "\n")
    done = check(lib)
    assert done.returncode == 1 and message in done.stderr
