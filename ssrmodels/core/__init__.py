"""What models, solvers and searches share."""
