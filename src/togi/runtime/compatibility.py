"""Refuses code that this CPU cannot run, before it can meet an illegal instruction."""

import os

from togi import host
from togi.errors import TargetError
from togi.runtime.artifact import Artifact


def check_runnable(artifact: Artifact) -> None:
    if os.name == "nt":
        raise TargetError(
            "togi's code follows the System V calling convention, which Windows lacks. Use WSL."
        )
    advice = "Compile it again on this machine, or for a target that this CPU supports."
    if artifact.architecture != host.architecture():
        raise TargetError(
            f"The model was compiled for {artifact.architecture}, "
            f"and this machine is {host.architecture()}. {advice}"
        )
    if missing := sorted(set(artifact.features) - host.cpu_features()):
        raise TargetError(
            f"The model was compiled for the target '{artifact.target}', which needs features that "
            f"this CPU ({host.cpu_name()}) lacks: {', '.join(missing)}. {advice}"
        )
