"""The functions of the public interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from togi import hub
from togi.cpu_models import compile_source
from togi.errors import InputError
from togi.model import Model, check_threads
from togi.runtime.artifact_file import load_artifact
from togi.runtime.compatibility import check_runnable
from togi.runtime.shared_library import find_shared_library
from togi.shared_model import SharedModel
from togi.specialization.source import ModelLike, with_signature
from togi.specialization.turns import compiler_turn
from togi.specs import Rounding

if TYPE_CHECKING:
    import onnx

    from togi.delegates import Delegate
    from togi.delegates.registry import Requested


def compile(
    source: ModelLike,
    *,
    target: str = "native",
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: Rounding | None = None,
    cache: bool = True,
    signature: str | None = None,
    delegates: "Requested | None" = None,
    strict: bool = False,
    config: str | os.PathLike[str] | None = None,
) -> Model:
    """Compiles an ONNX, TFLite or Caffe2 model into native code.

    What has no bounded native form, such as strings and sequences, runs in NumPy between native segments.

    Args:
        source: The model's path, its bytes, an `onnx.ModelProto`, or `hf:OWNER/REPO/FILE`.
            A Caffe2 model is the path of its folder, or of its predict net.
        target: The CPU to compile for, in any spelling that `togi targets` understands. A model for
            another x86-64 or AArch64 CPU can be saved, but not run.
        threads: The threads that one inference uses. By default, one for each core this process may use.
        shapes: The whole shape of inputs that have free dimensions, by name. While any dimension stays free,
            the model is compiled at its first call, once for all shapes.
        rounding: How a quantised model rounds. "fast" goes through float32; "reference" uses integers alone
            and reproduces LiteRT's reference kernels. The default is "fast" wherever there is an FPU.
        cache: Whether to reuse compiled code from the disk, and to keep it there.
        signature: The key of one of a TFLite file's signatures, whose names the inputs and outputs then have.
            By default the main subgraph is compiled, under its tensors' names.
        delegates: The accelerators to run on, in order of preference: names that `togi delegates` lists, or
            what `create_delegate` gives. What none of them takes runs on the CPU. "auto" tries each
            in a child process, and takes the fastest that is correct.
        strict: Whether a delegate's failure is an error. By default the CPU takes over, with a warning.
        config: The path of settings for the delegates: togi's own TOML, or a vaip_config.json or a
            context.json from Ryzen AI.

    Raises:
        TogiError: The model is missing, damaged or unsupported, or an option is wrong.
    """
    check_threads(threads)  # now, and not after the compile
    if not isinstance(target, str):
        raise InputError(f"`target` must be a name such as 'native' or 'x86-64-v3', not {target!r}.")
    if not isinstance(shapes, Mapping | None):
        raise InputError(f"`shapes` must be a dict such as {{'input': (1, 3, 224, 224)}}, not {shapes!r}.")
    entered = with_signature(hub.resolve(source), signature)
    if config is None and (delegates is None or delegates in ([], ())):
        return compile_source(entered, target, threads, shapes, rounding, cache)
    with compiler_turn():  # These import onnx, which other models must not pay for.
        from togi.delegates.opening import open_delegated
        from togi.delegates.policy import Policy
        from togi.delegates.steps import CpuOptions

    cpu = CpuOptions(target, threads, dict(shapes or {}), rounding, cache)
    return open_delegated(entered, delegates, Policy(strict=strict), cpu, config_file=config)


def create_delegate(name: str, /, **settings: Any) -> "Delegate":
    """One of the delegates that `togi delegates` lists, for the `delegates` of `compile`.

    Raises:
        TogiError: The name or a setting is wrong, or the delegate cannot be used on this machine.
    """
    from togi.delegates import registry

    return registry.create_delegate(name, **settings)


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Loads a `.togi` file, or a shared library from `togi export`. Both hold code, so you must trust them.

    Raises:
        TogiError: The file is missing or damaged, or this CPU cannot run it.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`togi.load` takes the path of a .togi file, not {type(path).__name__}.")
    if library := find_shared_library(Path(path)):
        return SharedModel(library, threads)
    artifact = load_artifact(Path(path))
    check_runnable(artifact)
    return Model(artifact, threads)


def split(
    source: "str | os.PathLike[str] | bytes | onnx.ModelProto",
) -> "tuple[onnx.ModelProto, onnx.ModelProto]":
    """Splits a model into `init`, which computes what depends on constants alone, and `predict`.

    Run `init` once, and give its outputs to `predict` by name, with the model's own inputs. The operators
    need not be ones that togi can compile.

    Raises:
        TogiError: The model is missing or damaged.
    """
    import onnx_ir as ir

    from togi.frontends import give_state_defaults
    from togi.interchange import read_standard, split_model

    init, predict = split_model(read_standard(hub.resolve(source)))
    give_state_defaults(predict.graph)
    return ir.to_proto(init), ir.to_proto(predict)
