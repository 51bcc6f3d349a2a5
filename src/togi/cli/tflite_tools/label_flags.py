"""The flags of the two programs that are called `label_image`, by which they are told apart."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import typer

from togi.cli.terminal import show
from togi.cli.tflite_tools.flags import FULL_PRECISION, OWN_CODE, DelegateFlags, parse_value, warn_of
from togi.errors import InputError
from togi.host import usable_cores

_CPP_THREADS = 4
_IGNORED = {
    "xnnpack_delegate": OWN_CODE,
    "ext_delegate": OWN_CODE,
    "ext_delegate_options": OWN_CODE,
    "allow_fp16": FULL_PRECISION,
}


@dataclass(frozen=True)
class LabelSettings:
    is_python: bool
    model: str
    image: Path
    labels: Path | None
    default_labels: Path
    mean: float | None
    std: float | None
    threads: int
    runs: int = 1
    warmup_runs: int = 0
    results: int = 5
    profiling: bool = False
    verbose: bool = False
    delegates: DelegateFlags = field(default_factory=DelegateFlags)


def parse_label_flags(arguments: Sequence[str]) -> LabelSettings:
    """Flags that suit both programs mean the C++ one, but for --num_threads, which is the script's."""
    if {"-h", "--help"}.intersection(arguments):
        show(f"{_cpp_parser().format_help()}\n{_python_parser().format_help()}".rstrip())
        raise typer.Exit
    delegates, rest = DelegateFlags.parse(arguments)
    cpp, python = _attempt(_cpp_parser(), rest), _attempt(_python_parser(), arguments)
    if not isinstance(python, InputError) and (isinstance(cpp, InputError) or python.num_threads is not None):
        return _python_settings(python)
    if isinstance(cpp, InputError):
        assert isinstance(python, InputError)
        raise InputError(
            "These flags suit neither variant of label_image. --help lists those of each.\n"
            f"  C++: {cpp}\n  Python: {python}"
        )
    delegates.check_support()
    return _cpp_settings(cpp, delegates)


class _Parser(argparse.ArgumentParser):
    def __init__(self, description: str) -> None:
        super().__init__("togi label_image", "%(prog)s FLAGS", description, add_help=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def add(self, flags: str, kind: type, meaning: str, default: object = None) -> None:
        name = flags.rpartition("--")[2]
        self.add_argument(
            *flags.split(),
            type=kind if kind is Path else partial(parse_value, name, kind=kind),
            default=default,
            metavar={bool: "0|1", int: "N", float: "X", Path: "FILE", str: "TEXT"}[kind],
            help=meaning if default is None else f"{meaning} ({default})",
        )


def _attempt(parser: _Parser, arguments: Sequence[str]) -> argparse.Namespace | InputError:
    try:
        return parser.parse_args(arguments)
    except InputError as misfit:
        return misfit


def _cpp_parser() -> _Parser:
    parser = _Parser("As the C++ program. It also takes the delegate flags of benchmark_model.")
    parser.add("-m --tflite_model", str, "the model", "./mobilenet_quant_v1_224.tflite")
    parser.add("-i --image", Path, "the picture", "./grace_hopper.bmp")
    parser.add("-l --labels", Path, "the names of the classes (the model's own, or ./labels.txt)")
    parser.add("-b --input_mean", float, "subtracted from a float input (the model's own, or 127.5)")
    parser.add("-s --input_std", float, "divides a float input (the model's own, or 127.5)")
    parser.add("-t --threads", int, f"threads ({_CPP_THREADS}, or the cores if they are fewer)")
    parser.add("-c --count", int, "timed runs", 1)
    parser.add("-w --warmup_runs", int, "runs before those", 2)
    parser.add("-r --num_results", int, "the most classes to show", 5)
    parser.add("-p --profiling", bool, "print each operator's time")
    parser.add("-v --verbose", bool, "print the model's inputs and outputs")
    parser.add("-e --max_profiling_buffer_entries", int, "no effect")
    parser.add("-a --accelerated", bool, "as --use_nnapi")
    parser.add("-g --gl_backend", bool, "as --use_gpu")
    parser.add("-j --hexagon_delegate", bool, "as --use_hexagon")
    parser.add("-x --xnnpack_delegate", bool, "no effect")
    parser.add("-f --allow_fp16", bool, "no effect")
    return parser


def _python_parser() -> _Parser:
    parser = _Parser("As the Python script, if any flag is its alone.")
    parser.add("-m --model_file", str, "the model", "/tmp/mobilenet_v1_1.0_224_quant.tflite")
    parser.add("-i --image", Path, "the picture", "/tmp/grace_hopper.bmp")
    parser.add("-l --label_file", Path, "the names of the classes (the model's own, or /tmp/labels.txt)")
    parser.add("--input_mean", float, "subtracted from a float input (the model's own, or 127.5)")
    parser.add("--input_std", float, "divides a float input (the model's own, or 127.5)")
    parser.add("--num_threads", int, "threads (one for each core)")
    parser.add("-e --ext_delegate", str, "no effect")
    parser.add("-o --ext_delegate_options", str, "no effect")
    return parser


def _cpp_settings(flags: argparse.Namespace, delegates: DelegateFlags) -> LabelSettings:
    _check(flags, least={"count": 1, "warmup_runs": 0, "num_results": 0})
    # More threads than cores would wait for each other.
    usual = delegates.num_threads if "num_threads" in delegates.given else min(_CPP_THREADS, usable_cores())
    return LabelSettings(
        is_python=False,
        model=flags.tflite_model,
        image=flags.image,
        labels=flags.labels,
        default_labels=Path("labels.txt"),
        mean=flags.input_mean,
        std=flags.input_std,
        threads=usual if flags.threads is None else flags.threads,
        runs=flags.count,
        warmup_runs=flags.warmup_runs,
        results=flags.num_results,
        profiling=bool(flags.profiling),
        verbose=bool(flags.verbose),
        delegates=replace(
            delegates,
            use_gpu=delegates.use_gpu or bool(flags.gl_backend),
            use_nnapi=delegates.use_nnapi or bool(flags.accelerated),
            use_hexagon=delegates.use_hexagon or bool(flags.hexagon_delegate),
        ),
    )


def _python_settings(flags: argparse.Namespace) -> LabelSettings:
    _check(flags, least={})
    return LabelSettings(
        is_python=True,
        model=flags.model_file,
        image=flags.image,
        labels=flags.label_file,
        default_labels=Path("/tmp/labels.txt"),
        mean=flags.input_mean,
        std=flags.input_std,
        threads=flags.num_threads or -1,
    )


def _check(flags: argparse.Namespace, least: dict[str, int]) -> None:
    if flags.input_std == 0:
        raise InputError("--input_std cannot be zero.")
    for name, bound in least.items():
        if getattr(flags, name) < bound:
            raise InputError(f"--{name} must be at least {bound}, not {getattr(flags, name)}.")
    for name, reason in _IGNORED.items():
        value = getattr(flags, name, None)
        if value or (name == "xnnpack_delegate" and value is not None):
            warn_of(name, reason)
