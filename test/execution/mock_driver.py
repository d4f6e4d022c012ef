"""Builds mock_layer.c, and gives the environment that puts it over lavapipe."""

import json
import os
import subprocess
from pathlib import Path

import harness

NAME = "VK_LAYER_LANEWISE_mock"


def environment(folder: Path) -> dict[str, str]:
    """The layer is `folder`/mock.so, and the pipeline cache lies under `folder`/cache."""
    source = Path(__file__).with_name("mock_layer.c")
    library = folder / "mock.so"
    subprocess.run(["clang-22", "-std=c23", "-shared", "-fPIC", source, "-o", library], check=True)
    entries = ("vkGetInstanceProcAddr", "vkGetDeviceProcAddr")
    layer = {
        "name": NAME,
        "type": "GLOBAL",
        "library_path": str(library),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "A mock of a GPU's driver",
        "functions": {entry: f"mock_{entry}" for entry in entries},
    }
    (folder / "mock.json").write_text(json.dumps({"file_format_version": "1.0.0", "layer": layer}))
    return {
        **os.environ,
        **harness.DEFAULT.environment(),
        "VK_LAYER_PATH": str(folder),
        "VK_INSTANCE_LAYERS": NAME,
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
