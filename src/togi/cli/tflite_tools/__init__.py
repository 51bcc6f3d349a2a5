"""TensorFlow Lite's tools, for the scripts that call them. Each parses flags as the original does."""

import typer

UNPARSED = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
"""The settings with which typer hands a command all of its arguments."""


def benchmark_model(context: typer.Context) -> None:
    """Time a model, with the flags and lines of TensorFlow Lite's tool."""
    from togi.cli.tflite_tools.benchmark import run_benchmark

    run_benchmark(context.args)


def label_image(context: typer.Context) -> None:
    """Classify a picture, as either of TensorFlow Lite's examples does."""
    from togi.cli.tflite_tools.labelling import run_label_image

    run_label_image(context.args)
