"""Reads a target as people write it: flags, names of CPUs and boards, triples and /proc/cpuinfo."""
