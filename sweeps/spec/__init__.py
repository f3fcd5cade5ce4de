"""What a script writes: a sweep, its data sets and its metrics."""
