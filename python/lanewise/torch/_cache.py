"""Compiled graphs on disk. An entry that is missing, damaged or unwritable only costs time."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from .. import _native

# The least recently used go first. They hold no weights, so each is small.
_MOST_ENTRIES = 4096
_NOTES = "notes.json"


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanewise" / "torch"


@functools.cache
def _versions() -> str:
    """Two builds of one version can differ, so Lanewise's own files count too."""
    files = [Path(_native.__file__), *sorted(Path(__file__).resolve().parents[1].rglob("*.py"))]
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    return f"{torch.__version__} {stamps}"


def key_for(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join([_versions(), *lines]).encode()).hexdigest()[:32]


def load(key: str) -> tuple[_native.Program, Any] | None:
    """The program and the notes that were stored with it."""
    entry = _folder() / key
    try:
        notes = json.loads((entry / _NOTES).read_text())
        program = _native.load(entry)
    except (OSError, ValueError, _native.Error):
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)
    return program, notes


def store(key: str, program: _native.Program, notes: Any = None) -> None:
    entry = _folder() / key
    with contextlib.suppress(OSError, _native.Error):
        shutil.rmtree(entry, ignore_errors=True)
        program.save(entry)
        (entry / _NOTES).write_text(json.dumps(notes))
        if len(os.listdir(_folder())) > _MOST_ENTRIES:
            entries = sorted(_folder().iterdir(), key=lambda each: each.stat().st_mtime)
            for old in entries[: len(entries) - _MOST_ENTRIES * 7 // 8]:
                shutil.rmtree(old, ignore_errors=True)
