"""Accuracy, speed and memory, measured beside Open3D. See docs/benchmarks.md."""
