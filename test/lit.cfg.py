"""lit's settings: each .mlir file here holds RUN lines, and the folders mirror lib/."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
build = here.parent / "build"

config.name = "Lanewise"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["execution", "fixtures"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), "/usr/lib/llvm-22/bin", os.environ["PATH"]]
)
config.substitutions.append(("%plugin", str(build / "lib" / "LanewisePlugin.so")))
