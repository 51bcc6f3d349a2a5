"""Ryzen AI's vaip_config.json and context.json. Their passes are only data: nothing is loaded for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from togi.delegates.config.own import own_table, read_own
from togi.delegates.config.settings import Config, read_cache_dir, read_cache_key
from togi.delegates.documents import Field
from togi.delegates.policy import Policy
from togi.errors import InputError

PROVIDER = "vitisai"

_EXPERIMENTAL_OPT_LEVEL = 65536
_WRAPPERS = ("bool_value", "int_value", "uint_value", "string_value")
_LIST_WRAPPERS = ("int_values", "uint_values", "string_values")
_TOP_KEYS = ("passes", "targets", "target", "mep_table", "cache_dir", "cache_key", "encryption_key", "togi")


def _opt_level(field: Field) -> int:
    return 3 if str(field.value) == str(_EXPERIMENTAL_OPT_LEVEL) else field.whole(0, 3)


def _is_debug(field: Field) -> bool:
    return field.choice(["performance", "debug"]) == "debug"


def _switch(field: Field) -> bool:
    """Some files give a level where others give a truth value."""
    return field.whole() > 0 if type(field.value) in (int, float) else field.flag()


@dataclass(frozen=True)
class _Attribute:
    field: str
    """Of the `Policy`, or of its `CompileOptions`."""
    read: Callable[[Field], Any] = _switch
    write: Callable[[Any], dict[str, object]] = lambda value: {"boolValue": value}
    empty: object = 0
    """What a wrapper with nothing in it holds, since protobuf leaves default values out."""


_ATTRIBUTES = {
    "dpu_subgraph_num": _Attribute("most_subgraphs", Field.whole, lambda count: {"uintValue": count}),
    "opt_level": _Attribute("opt_level", _opt_level, lambda level: {"intValue": level}),
    "debug_mode": _Attribute(
        "check_subgraphs",
        _is_debug,
        lambda checks: {"stringValue": "debug" if checks else "performance"},
        empty="performance",
    ),
    "dump_subgraph_ops": _Attribute("dump_operators"),
    "profile": _Attribute("time_subgraphs"),
    "prefetch": _Attribute("prefetch"),
    "preassign": _Attribute("preassign"),
    "disable_std_quant": _Attribute("quantized_in_float"),
    "concat_skip_code_gen": _Attribute("concat_in_place"),
}


def read_vaip(document: Field) -> Config:
    is_context = document["config"].given
    top = document["config"] if is_context else document
    if not (is_context or any(top[key].given for key in _TOP_KEYS)):
        raise InputError(
            f"'{document.path}' is neither a vaip_config.json nor a context.json: "
            'it has no "passes", "targets" or "config".'
        )

    def option(name: str) -> Field:
        """A context.json also holds the options that its provider was given, and those won."""
        places = [top["session_options"], top["provider_options"], top]
        return next((place[name] for place in places if place[name].value not in (None, "")), top[name])

    attributes = _attributes_in_force(top, _chosen_target(top["targets"], option("target")))
    if option("opt_level").given:
        attributes["opt_level"] = option("opt_level")
    config = Config(
        policy=_policy_of(attributes),
        settings={} if is_context else {PROVIDER: {"config_file": str(document.path.absolute())}},
        cache_dir=read_cache_dir(option("cache_dir"), Path()),
        cache_key=read_cache_key(option("cache_key")),
        is_for_ryzen_ai=True,
        is_secret=bool(option("encryption_key").value),
    )
    return read_own(top["togi"], config)


def vaip_table(config: Config) -> dict[str, object]:
    """The "config" of a context.json, which `read_vaip` reads back."""
    values = vars(config.policy) | vars(config.policy.options)
    attributes = {
        name: attribute.write(values[attribute.field])
        for name, attribute in _ATTRIBUTES.items()
        if values[attribute.field] is not None
    }
    return {
        "passes": [{"name": "fuse_DPU", "passDpuParam": {"xcompilerAttrs": attributes}}],
        "cacheDir": config.cache_dir,
        "cacheKey": config.cache_key,
        "togi": own_table(config),
    }


def _chosen_target(targets: Field, name: Field) -> Field | None:
    by_name = {target["name"].text(): target for target in targets.elements()}
    if name.value in (None, "") or not by_name:
        return targets.elements()[0] if len(by_name) == 1 else None
    if name.text() not in by_name:
        raise name.wrong(f"one of the file's targets ({', '.join(by_name)})")
    return by_name[name.text()]


def _attributes_in_force(top: Field, target: Field | None) -> dict[str, Field]:
    wanted = [name.text() for name in target["pass"].elements()] if target else []
    tables = [
        step["pass_dpu_param"]["xcompiler_attrs"]
        for step in top["passes"].elements()
        if not (step["disabled"].given and step["disabled"].flag())
        and (not wanted or step["name"].value in wanted)
    ]
    if target:
        tables.append(target["target_opts"]["xcompiler_attrs"])
    return {name: table[name] for table in tables for name in _ATTRIBUTES if table[name].given}


def _policy_of(attributes: dict[str, Field]) -> Policy:
    policy = Policy()
    for name, wrapper in attributes.items():
        attribute = _ATTRIBUTES[name]
        change = {attribute.field: attribute.read(_unwrapped(wrapper, attribute.empty))}
        if hasattr(policy.options, attribute.field):
            change = {"options": replace(policy.options, **change)}
        policy = replace(policy, **change)
    return policy


def _unwrapped(wrapper: Field, empty: object) -> Field:
    """Which wrapper holds an attribute differs from file to file, so any will do."""
    if not isinstance(wrapper.value, dict):
        return wrapper
    if not wrapper.value:
        return replace(wrapper, value=empty)
    values = [wrapper[name] for name in _WRAPPERS if wrapper[name].given]
    values += [value for name in _LIST_WRAPPERS for value in wrapper[name].elements()]
    if len(values) != 1:
        raise wrapper.wrong("one value, in boolValue, intValue, uintValue or stringValue")
    return values[0]
