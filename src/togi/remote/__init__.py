"""Runs a model somewhere else."""
