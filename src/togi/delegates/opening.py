"""The one way in for a model with delegates, from `togi.compile` and from every command."""

from togi.cpu_models import compile_source
from togi.delegates.model import DelegatedModel
from togi.delegates.policy import Policy
from togi.delegates.registry import Requested, resolve_delegates
from togi.delegates.steps import CpuOptions
from togi.model import Model
from togi.specialization.source import ModelLike, Source, open_source


def open_delegated(
    source: ModelLike | Source, delegates: Requested, policy: Policy, cpu: CpuOptions, lazily: bool = False
) -> Model:
    """It is compiled now if its shapes are known, unless that is to happen `lazily`, at its first call."""
    if not (chosen := resolve_delegates(delegates)):
        return compile_source(source, cpu.target, cpu.threads, cpu.shapes, cpu.rounding, cpu.cache, lazily)
    model = DelegatedModel(open_source(source, cpu.shapes), chosen, policy, cpu)
    if not lazily:
        model.prepare()
    return model
