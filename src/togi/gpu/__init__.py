"""Generates OpenCL kernels from the same declarations as the CPU's code, and runs them.

`plan` gives nests, `rules` a schedule for each, `lower` its OpenCL C, and `driver` alone talks to a device.
"""
