"""Telling users of the ops that run in PyTorch."""

import warnings


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, on the CPU, because it cannot be compiled."""


_warned: set[str] = set()


def warn_once(op: str, layer: str, cause: str) -> None:
    if op not in _warned:
        _warned.add(op)
        where = f" in {layer}" if layer else ""
        warnings.warn(f"lanewise: {op}{where} runs in PyTorch: {cause}", FallbackWarning, 1)
