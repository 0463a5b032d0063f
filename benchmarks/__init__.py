"""Reproduces every figure in docs/benchmarks.md."""
