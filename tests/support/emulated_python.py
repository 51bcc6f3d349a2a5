"""Runs this Python on an emulated x86-64 CPU."""

import os
import subprocess
import sys

import pytest

from support.exports import on_cpu


def python_on(cpu):
    """The command. It skips the test where the environment keeps NumPy itself from starting on that CPU."""
    command = [*on_cpu(cpu), sys.executable]
    forced = os.environ.get("OPENBLAS_CORETYPE")
    if (
        forced
        and subprocess.run([*command, "-c", "import numpy"], capture_output=True, check=False).returncode
    ):
        pytest.skip(f"OPENBLAS_CORETYPE={forced} gives NumPy kernels that a {cpu} cannot run")
    return command
