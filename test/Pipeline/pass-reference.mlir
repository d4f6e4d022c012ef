// The reference is what Passes.td says now. If not, run scripts/pass-reference.

// RUN: %S/../../scripts/pass-reference %t
// RUN: diff %t %S/../../docs/pass-reference.md
