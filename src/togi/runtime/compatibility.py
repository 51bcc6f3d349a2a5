"""Refuses code that this CPU cannot run, before it can meet an illegal instruction."""

from togi import host
from togi.errors import TargetError
from togi.runtime.artifact import Artifact


def check_runnable(artifact: Artifact) -> None:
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
