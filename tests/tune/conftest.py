from cli.conftest import togi_command  # noqa: F401
