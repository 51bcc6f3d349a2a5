"""Runs a model's export somewhere else: under an emulator, or on a board."""

from togi.errors import InputError
from togi.remote.board import Board, Timing
from togi.remote.errors import RemoteError
from togi.remote.job import Job
from togi.remote.qemu import Qemu
from togi.remote.ssh import Login

__all__ = ["Board", "Job", "Login", "Machine", "Qemu", "RemoteError", "Timing", "machine_at"]

Machine = Qemu | Board


def machine_at(address: str) -> Machine:
    if address == "qemu":
        return Qemu()
    if address.startswith("ssh://"):
        return Board(Login.parse(address))
    raise InputError(f"--on takes qemu or ssh://[USER@]HOST[:PORT], not {address!r}.")
