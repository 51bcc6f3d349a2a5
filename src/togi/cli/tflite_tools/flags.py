"""Flags of the form `--name=value`, which are declared as the fields of a dataclass."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeVar

from togi.cli.tflite_tools.log import warn
from togi.errors import InputError

OWN_CODE = "togi's own CPU code runs."
FULL_PRECISION = "togi computes in the model's own types."

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {bool: "true, false, 1 or 0", int: "a whole number", float: "a number"}

_Value = TypeVar("_Value", bool, int, float, str)


def flag(default: _Value, label: str, *, ignored: str = "", refused: str = "") -> _Value:
    """`label` is how the tool echoes it. The others say why changing it has no effect, or fails."""
    return field(default=default, metadata={"label": label, "ignored": ignored, "refused": refused})


def parse_value(name: str, text: str, kind: type[_Value]) -> _Value:
    with suppress(KeyError, ValueError):
        value: Any = _BOOLEANS[text] if kind is bool else kind(text)
        if kind is not float or math.isfinite(value):
            return value
    raise InputError(f"--{name} takes {_KINDS[kind]}, not {text!r}.")


def warn_of(name: str, reason: str) -> None:
    warn(f"--{name} has no effect: {reason}")


@dataclass(frozen=True)
class Flags:
    given: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> tuple[Self, list[str]]:
        """Also returns the arguments that are left. As in the original, a repeated flag is among them."""
        kinds: dict[str, Any] = {
            f"--{each.name}": type(each.default) for each in fields(cls) if each.metadata
        }
        values: dict[str, Any] = {}
        unconsumed = []
        for argument in arguments:
            key, equals, text = argument.partition("=")
            if equals and key in kinds:
                values[key[2:]] = parse_value(key[2:], text, kinds.pop(key))
            else:
                unconsumed.append(argument)
        return cls(frozenset(values), **values), unconsumed

    @classmethod
    def usage(cls) -> Iterator[str]:
        for each in filter(lambda each: each.metadata, fields(cls)):
            default = str(each.default).lower()
            note = (
                "(no effect)"
                if each.metadata["ignored"]
                else "(not supported)" * bool(each.metadata["refused"])
            )
            yield f"  {f'--{each.name}={default}':48} {each.metadata['label']} {note}".rstrip()

    def echoes(self, verbose: bool, always: Sequence[str] = ()) -> Iterator[str]:
        for each in fields(self):
            if each.metadata and (verbose or each.name in self.given or each.name in always):
                value = getattr(self, each.name)
                spelling = "s" if isinstance(value, str) else "g" if isinstance(value, float) else "d"
                yield f"{each.metadata['label']}: [{value:{spelling}}]"

    def check_support(self) -> None:
        for each in fields(self):
            if each.name in self.given and getattr(self, each.name) != each.default:
                if reason := each.metadata["refused"]:
                    raise InputError(f"--{each.name} is not supported: {reason}")
                if reason := each.metadata["ignored"]:
                    warn_of(each.name, reason)


@dataclass(frozen=True)
class DelegateFlags(Flags):
    """Both tools take these."""

    num_threads: int = flag(-1, "Num threads")
    use_xnnpack: bool = flag(False, "Use xnnpack", ignored=OWN_CODE)
    xnnpack_force_fp16: bool = flag(False, "xnnpack_force_fp16", ignored=FULL_PRECISION)
    use_gpu: bool = flag(False, "Use gpu")
    use_nnapi: bool = flag(False, "Use NNAPI")
    use_hexagon: bool = flag(False, "Use Hexagon")
    use_coreml: bool = flag(False, "Use CoreML", ignored=OWN_CODE)
    external_delegate_path: str = flag("", "External delegate path", ignored=OWN_CODE)
    external_delegate_options: str = flag("", "External delegate options", ignored=OWN_CODE)
    max_delegated_partitions: int = flag(0, "Max number of delegated partitions")
    min_nodes_per_partition: int = flag(0, "Min nodes per partition")

    @property
    def delegates(self) -> dict[str, str]:
        """The name of togi's delegate for each flag that asks for one."""
        names = {"use_gpu": "gpu", "use_nnapi": "nnapi", "use_hexagon": "hexagon"}
        return {flag: name for flag, name in names.items() if getattr(self, flag)}

    def check_support(self) -> None:
        super().check_support()
        # Spelled out, false asks for LiteRT's slower kernels, and its user should know that none ran.
        if "use_xnnpack" in self.given and not self.use_xnnpack:
            warn_of("use_xnnpack", OWN_CODE)
