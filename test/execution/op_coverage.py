"""Which ops the tests ran: the harness keeps each program that ran, and MLIR parses them."""

import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

DIALECTS = """builtin func arith math index ub vector memref tensor linalg affine scf bufferization
gpu cf complex tm_tensor""".split()
OP = re.compile(rf"\b(?:{'|'.join(DIALECTS)})(?:\.[a-z_0-9]+)+")
PAGE = Path(__file__).resolve().parents[2] / "docs" / "ops.md"
FOLDER = "LANEWISE_PROGRAMS_RUN"
"""The variable that tells the workers where to keep the programs."""


def start_recording():
    """Gives the function that ends it."""
    folder = tempfile.TemporaryDirectory()
    os.environ[FOLDER] = folder.name
    return folder.cleanup


def record(program):
    """`program` is text or a path. A compiled folder and bytecode are left out."""
    if FOLDER not in os.environ or (isinstance(program, Path) and not program.is_file()):
        return
    text = program.read_bytes() if isinstance(program, Path) else program.encode()
    if not text.startswith(b"ML\xefR"):
        name = hashlib.sha1(text).hexdigest()
        Path(os.environ[FOLDER], name).write_bytes(text.removeprefix(b"\xef\xbb\xbf"))


def registered(binaries):
    listed = subprocess.check_output([binaries / "lanewise-opt", "--list-ops"], text=True)
    return set(filter(OP.fullmatch, listed.split()))


def refused():
    table = PAGE.read_text().split("\n## ")[1]
    return set(OP.findall("".join(re.findall(r"^\|.*? \|", table, re.M))))


def ran(binaries):
    """Functions that nothing calls do not count."""
    programs = (file.read_bytes() for file in Path(os.environ[FOLDER]).iterdir())
    flags = ["--split-input-file", "--symbol-dce", "--mlir-print-op-generic"]
    text = b"\n// -----\n".join(programs)
    done = subprocess.run([binaries / "lanewise-opt", *flags], input=text, capture_output=True)
    return set(re.findall(r'"([\w.]+)"\(', done.stdout.decode(errors="replace")))


def never_run(binaries):
    return sorted(registered(binaries) - refused() - ran(binaries))
