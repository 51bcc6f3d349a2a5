from typing import NamedTuple

import pytest

from togi.cli import main


class Result(NamedTuple):
    out: str
    err: str


@pytest.fixture
def togi_command(capsys, tmp_path, monkeypatch):
    """Runs `togi` in `tmp_path`, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        result = Result(*capsys.readouterr())
        assert stop.value.code == status, result.err
        return result

    return invoke
