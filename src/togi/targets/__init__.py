"""Turns a target's name into facts."""

import difflib

from togi import host
from togi.errors import TargetError
from togi.targets import x86
from togi.targets.target import Core, DotProduct, Target

__all__ = ["TARGET_NAMES", "Core", "DotProduct", "Target", "resolve_target"]

TARGET_NAMES = ("native", *x86.LEVELS)


def resolve_target(name: str) -> Target:
    if name == "native":
        if host.architecture() != "x86_64":
            raise TargetError(f"togi generates x86-64 code only, and this machine is {host.architecture()}")
        return x86.x86_target(name, host.cpu_features(), Core(*host.cache_sizes()))
    if name in x86.LEVELS:
        return x86.x86_target(name, x86.LEVELS[name], Core())
    close = difflib.get_close_matches(str(name), TARGET_NAMES, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    raise TargetError(f"unknown target {name!r}; {hint}the targets are {', '.join(TARGET_NAMES)}")
