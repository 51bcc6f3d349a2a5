"""Seeded fuzzers for everything that togi reads from a file. Each case follows from a subject and a seed."""
