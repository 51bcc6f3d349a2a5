"""Starts Python in a child process that finds the same modules as this one."""

import os
import signal
import sys


def python_calling(module: str, function: str) -> list[str]:
    """Unlike multiprocessing, it does not run the caller's main script again."""
    return [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]


def child_environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def describe_exit(status: int) -> str:
    return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"
