"""Reads `--on`."""

from togi.errors import InputError, TargetError
from togi.host import architecture, cpu_features
from togi.targets import Target, resolve_target
from togi.tune.runners.interface import Runner
from togi.tune.runners.local import LocalRunner


def open_runner(address: str | None, target_name: str, threads: int | None) -> tuple[Runner, Target]:
    """`native` is the CPU of the machine that does the timing."""
    if address is not None:
        raise InputError(f"--on takes ssh://[USER@]HOST[:PORT] or ray://HOST[:PORT], not {address!r}.")
    target = resolve_target(target_name)
    if target.architecture != architecture() or not target.features <= cpu_features():
        raise TargetError(
            f"This CPU cannot run code for '{target.name}'. Time it on one that can, with --on."
        )
    return LocalRunner(threads), target
