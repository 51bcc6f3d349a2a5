"""Imports the peer runtimes with their telemetry off."""

import os
import sys
from functools import cache
from typing import Any


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def import_openvino() -> Any:
    # Importing OpenVINO imports its converter, which reports the fact over the network. A None entry makes
    # that optional import fail; the runtime reads both formats without it.
    for module in ("openvino.tools.ovc", "openvino_telemetry"):
        sys.modules[module] = None  # type: ignore[assignment]
    import openvino

    return openvino


@cache
def openvino_core() -> Any:
    """The only one of this process, kept until it ends.

    Each core's CPU plug-in gives the thread a new signal stack, and puts back the one before when it dies.
    If two die out of order, the thread is left with freed memory, and the next Ctrl-C is a crash.
    """
    return import_openvino().Core()
