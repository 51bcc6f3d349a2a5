import json

import pytest
import typer
from support.files import absent, shared_file
from typer.testing import CliRunner

import togi
from togi.bench.engines import PEERS
from togi.cli import bench as command


def bench(*arguments):
    app = typer.Typer()
    app.command()(command.bench)
    return CliRunner().invoke(app, ["--seconds", "0", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def mnist():
    return shared_file("onnx/mnist_cntk.onnx")


def test_the_built_in_model_is_checked_and_said_to_be_untrained():
    result = bench()
    assert result.exit_code == 0
    assert "untrained" in result.stdout
    assert "passed" in result.stdout


def test_a_wrong_result_fails_the_command(mnist, monkeypatch):
    evaluate = command._evaluate
    monkeypatch.setattr(command, "_write_built_in", lambda *_: mnist)
    monkeypatch.setattr(command, "_evaluate", lambda *a: {k: v * 1.001 for k, v in evaluate(*a).items()})
    result = bench()
    assert result.exit_code == 1
    assert "FAILED" in result.stdout


def test_kernel_shares_add_up(mnist):
    report = json.loads(bench(mnist, "--kernels", "--json", "--threads", 1).stdout)
    assert report["threads"] == 1
    assert sum(kernel["share_of_total"] for kernel in report["kernels"]) == pytest.approx(1)


def test_the_tables_name_each_peer_that_reads_the_file(mnist):
    if not all(peer.installed for peer in PEERS):
        absent("the peers are not installed")
    result = bench(mnist, "--vs-peers", "--kernels")
    assert all(text in result.stdout for text in ("ONNX Runtime", "OpenVINO", "fastest peer", "GFLOP/s"))
    assert "LiteRT is left out" in result.stderr


def test_a_compiled_file_can_be_timed_but_not_raced(mnist, tmp_path):
    togi.compile(mnist).save(tmp_path / "net.togi")
    assert "Latency" in bench(tmp_path / "net.togi").stdout
    with pytest.raises(togi.TogiError, match=r"peers cannot read a \.togi file"):
        bench(tmp_path / "net.togi", "--vs-peers")


@pytest.mark.parametrize("threads", [0, 1025])
def test_a_wrong_number_of_threads_is_refused_before_the_model_is_read(threads):
    with pytest.raises(togi.TogiError, match="`threads` must be"):
        bench("absent.onnx", "--threads", threads)
