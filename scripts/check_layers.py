"""Checks the includes under lib/ against the layers that lib/CMakeLists.txt declares."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Public headers declare plain types that any layer may name. These two need Vulkan.
RUNTIME_HEADERS = ("lanewise/Runtime.h", "lanewise/Interop.h")


def faults(lib: Path) -> Iterator[str]:
    table = lib / "CMakeLists.txt"
    rows = re.findall(r"^lanewise_layer\(([^)]*)\)", table.read_text(), re.M)
    layers = {name: words for name, *words in map(str.split, rows)}
    for folder in sorted(lib.iterdir()):
        if folder.is_dir() and folder.name not in layers:
            yield f"{table}: {folder.name} is in no layer; add a lanewise_layer line for it"
    below: set[str] = set()
    for name, words in layers.items():
        uses = set(words) & layers.keys()
        for used in sorted(uses):
            if used not in below:
                yield f"{table}: {name} uses {used}, which is not below it"
            elif "STAGE" in words and "STAGE" in layers[used]:
                yield f"{table}: the stage {name} uses the stage {used}"
        below.add(name)
        forbidden = layers.keys() - uses - {name}
        forbidden |= {"llvm", "mlir"} if "NO_LLVM" in words else set()
        forbidden |= set() if name == "Runtime" else {"vulkan"}
        for source in sorted([*(lib / name).rglob("*.h"), *(lib / name).rglob("*.cpp")]):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                if include := re.match(r'#include ["<](?:\.\./)*(.*)[">]', line):
                    header = include[1]
                    owner = "Runtime" if header in RUNTIME_HEADERS else header.split("/")[0]
                    if owner in forbidden:
                        yield (
                            f"{source}:{number}: {name} may not include {header}; "
                            "move what both need to a layer below them"
                        )


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
