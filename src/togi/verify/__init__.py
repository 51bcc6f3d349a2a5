"""Compares compiled code with an oracle, and finds the first layer at which the two part."""
