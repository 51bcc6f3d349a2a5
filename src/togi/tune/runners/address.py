"""Reads `--on`."""

from togi.errors import InputError, TargetError
from togi.host import architecture, cpu_features
from togi.remote import Board, Login
from togi.targets import Target, resolve_target
from togi.tune.runners.board import BoardRunner
from togi.tune.runners.cluster import ClusterRunner
from togi.tune.runners.interface import Runner
from togi.tune.runners.local import LocalRunner


def open_runner(address: str | None, target_name: str, threads: int | None) -> tuple[Runner, Target]:
    """`native` is the CPU of a board if there is one, and otherwise that of this machine."""
    if address is not None and address.startswith("ssh://"):
        board = Board(Login.parse(address))
        target = board.target(target_name)
        return BoardRunner(board.login, target, threads), target
    if address is not None and address.startswith("ray://"):
        target = resolve_target(target_name)
        return ClusterRunner(address, target, threads), target
    if address is not None:
        raise InputError(f"--on takes ssh://[USER@]HOST[:PORT] or ray://HOST[:PORT], not {address!r}.")
    target = resolve_target(target_name)
    if target.architecture != architecture() or not target.features <= cpu_features():
        raise TargetError(
            f"This CPU cannot run code for '{target.name}'. Time it on one that can, with --on."
        )
    return LocalRunner(threads), target
