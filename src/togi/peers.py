"""Imports the peer runtimes with their telemetry off."""

import os
import sys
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
