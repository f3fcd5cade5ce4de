"""Sweeps over models, grids and replications."""
