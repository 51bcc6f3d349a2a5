"""Finds the real models and system programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

from togi import TogiError, hub

MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"


def absent(reason):
    """Skips the test, except in CI, where everything must be present."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_file(relative):
    path = MODELS / relative
    if not path.exists():
        absent(f"../shared/models/{relative} is absent")
    return path


def hub_file(reference):
    try:
        return hub.resolve(f"hf:{reference}")
    except TogiError as error:
        absent(f"{reference} cannot be fetched: {error}")


def program(name):
    return shutil.which(name) or absent(f"{name} is not installed")
