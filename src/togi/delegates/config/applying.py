"""Puts a configuration into force for one model."""

from dataclasses import replace

from togi.delegates.config.settings import Config
from togi.delegates.config.vaip import PROVIDER, vaip_table
from togi.delegates.interface import Delegate
from togi.delegates.registry import Requested, as_list
from togi.delegates.reports.files import remove_subgraph_reports
from togi.runtime.cache import Cache, CacheChoice

_DEFAULT_KEY_DIGITS = 32


def put_in_force(
    config: Config, delegates: Requested | None, strict: bool, cache: CacheChoice, digest: str
) -> tuple[Config, CacheChoice]:
    """Joins it with the caller's arguments, and settles where the model's reports and its code go."""
    root = config.cache_dir or Cache.from_environment().directory
    folder = root / (config.cache_key or digest[:_DEFAULT_KEY_DIGITS])
    is_placed = bool(config.cache_dir or config.cache_key)
    policy = replace(config.policy, strict=strict or config.policy.strict)
    config = replace(config, policy=policy)
    if delegates is not None:
        names = (each.name if isinstance(each, Delegate) else each for each in as_list(delegates))
        config = replace(config, delegates=tuple(names))
    if cache or is_placed or policy.dump_operators or policy.time_subgraphs:
        remove_subgraph_reports(folder)
        policy = replace(policy, report_folder=folder, configuration=vaip_table(config))
    settings = dict(config.settings)
    if is_placed:  # The provider writes a context.json too.
        settings[PROVIDER] = {"cache_dir": str(folder / PROVIDER), **settings.get(PROVIDER, {})}
    # Compiled code holds the weights, and togi encrypts nothing.
    cache = cache and not config.is_secret and (folder if is_placed else cache)
    return replace(config, policy=policy, settings=settings), cache
