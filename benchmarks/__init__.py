"""Speed and memory figures. `python -m benchmarks` measures them all and rewrites docs/benchmarks.md."""
