"""Random valid programs, each compared with the reference (docs/testing.md)."""
