"""Measures togi, alone or in a race against other runtimes.

This file imports nothing, so that each process of a race loads only the runtime that it times.
"""
