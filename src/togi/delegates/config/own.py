"""togi's own settings: a TOML file, or the same table under the key "togi" of a JSON file."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from togi.delegates.config.settings import Config, read_cache_dir, read_cache_key, read_path
from togi.delegates.documents import Field
from togi.delegates.registry import ALIASES, parse_request

_Readers = Mapping[str, Callable[[Field], Any]]

_DAY = 24 * 3600
# Each key is the name of a field: of the `Policy`, its `CompileOptions`, and its `TrialTerms`.
_POLICY: _Readers = {
    "strict": Field.flag,
    "most_subgraphs": Field.whole,
    "least_nodes": lambda field: field.whole(1),
    "check_subgraphs": Field.flag,
    "tolerance": lambda field: field.positive(1),
    "dump_operators": Field.flag,
    "time_subgraphs": Field.flag,
}
_OPTIONS: _Readers = {
    "opt_level": lambda field: field.whole(0, 3),
    "prefetch": Field.flag,
    "preassign": Field.flag,
    "concat_in_place": Field.flag,
    "quantized_in_float": Field.flag,
}
_AUTO: _Readers = {
    "seconds": lambda field: field.positive(_DAY),
    "allow_lists": lambda field: tuple(read_path(name, field.path.parent) for name in _listed(field)),
}


def read_own(table: Field, base: Config) -> Config:
    """`base`, with what the table says in place of its own values."""
    table.only(["delegates", "settings", "cache_dir", "cache_key", *_POLICY, "options", "auto"])
    table["options"].only(_OPTIONS)
    table["auto"].only(_AUTO)
    policy = replace(
        base.policy,
        **_values(table, _POLICY),
        options=replace(base.policy.options, **_values(table["options"], _OPTIONS)),
        trial=replace(base.policy.trial, **_values(table["auto"], _AUTO)),
    )
    settings = dict(base.settings)
    for key, field in table["settings"].members().items():
        name = ALIASES.get(key, key)
        settings[name] = {**settings.get(name, {}), **{k: v.value for k, v in field.members().items()}}
    return replace(
        base,
        policy=policy,
        delegates=tuple(map(Field.text, _listed(table["delegates"]))) if table["delegates"].given else None,
        settings=settings,
        cache_dir=read_cache_dir(table["cache_dir"], table.path.parent) or base.cache_dir,
        cache_key=read_cache_key(table["cache_key"]) or base.cache_key,
    )


def own_table(config: Config) -> dict[str, object]:
    """What `read_own` reads back, without the values for which Ryzen AI has keys."""
    policy = config.policy
    return {
        "delegates": config.delegates and list(map(_public_request, config.delegates)),
        "settings": {name: _public(settings) for name, settings in config.settings.items()},
        "strict": policy.strict,
        "least_nodes": policy.least_nodes,
        "tolerance": policy.tolerance,
        "auto": asdict(policy.trial),
    }


def _values(table: Field, readers: _Readers) -> dict[str, Any]:
    return {key: read(table[key]) for key, read in readers.items() if table[key].given}


def _listed(field: Field) -> list[Field]:
    return [field] if isinstance(field.value, str) else field.elements()


def _public(settings: Mapping[str, object]) -> dict[str, object]:
    """A key must not be stored beside the cache that it encrypts."""
    return {key: value for key, value in settings.items() if "encryption" not in key.lower()}


def _public_request(text: str) -> str:
    name, settings = parse_request(text)
    return f"{name}:{','.join(f'{key}={value}' for key, value in _public(settings).items())}".removesuffix(
        ":"
    )
