"""The one way in for a model with delegates, from `togi.compile` and from every command."""

import logging
import os
from dataclasses import replace

from togi.cpu_models import compile_source
from togi.delegates.auto.choice import choose
from togi.delegates.config import Config, read_config
from togi.delegates.config.applying import put_in_force
from togi.delegates.config.vaip import PROVIDER
from togi.delegates.interface import Delegate, DelegateError
from togi.delegates.model import DelegatedModel
from togi.delegates.partition import CPU, Placement
from togi.delegates.policy import Policy
from togi.delegates.registry import AUTO, Requested, as_list, create_delegate, resolve_delegates
from togi.delegates.reports.placement import report_placement
from togi.delegates.steps import CpuOptions
from togi.graph.nodes import needed_nodes, operator_name
from togi.model import Model
from togi.specialization.source import ModelLike, Source, open_source

_log = logging.getLogger(__name__)


def open_delegated(
    source: ModelLike | Source,
    delegates: Requested | None,
    policy: Policy,
    cpu: CpuOptions,
    lazily: bool = False,
    config_file: str | os.PathLike[str] | None = None,
) -> Model:
    """It is compiled now if its shapes are known, unless that is to happen `lazily`, at its first call.

    A `config_file` takes the place of `policy`, except that either may ask for strictness.
    """
    config = Config(policy=policy) if config_file is None else read_config(config_file)
    source = open_source(source, cpu.shapes)
    if config_file is not None:
        config, cache = put_in_force(config, delegates, policy.strict, cpu.cache, source.digest)
        cpu = replace(cpu, cache=cache)
    chosen, excuse = _chosen(config.delegates if delegates is None else delegates, config, source, cpu)
    if not chosen:
        on_cpu = compile_source(source, **vars(cpu), lazily=lazily)
        if config.policy.report_folder:
            report_placement(_all_on_cpu(source, excuse), [], config.policy)
        return on_cpu
    model = DelegatedModel(source, chosen, config.policy, cpu)
    if not lazily:
        model.prepare()
    return model


def _chosen(
    requested: Requested | None, config: Config, source: Source, cpu: CpuOptions
) -> tuple[list[Delegate], str]:
    """With the reason to give if there are none."""
    if requested is None and config.is_for_ryzen_ai:
        try:
            return resolve_delegates(PROVIDER, config.settings), ""
        except DelegateError as error:
            if config.policy.strict:
                raise
            _log.warning(
                "%s The CPU runs the model. Name a delegate to apply the configuration to it.", error
            )
            return [], f"{PROVIDER} is unavailable, and no other delegate was named"
    items = [] if requested is None else as_list(requested)
    if items != [AUTO]:
        return resolve_delegates(items, config.settings), "no delegate was named"
    winner = choose(source, config.policy, cpu, config.settings)
    chosen = [create_delegate(winner[0], **winner[1])] if winner else []
    return chosen, f"{AUTO} found no delegate that is both correct and faster"


def _all_on_cpu(source: Source, reason: str) -> list[Placement]:
    with source.parsed() as model:
        return [
            Placement(node.name or "", operator_name(node), node.outputs[0].name or "", CPU, None, reason)
            for node in needed_nodes(model.graph)
        ]
