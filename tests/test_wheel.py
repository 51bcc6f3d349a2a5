import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.small_models import saved, scaling

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.mark.slow
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    site = tmp_path / "site"

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, CHECKOUT)
    python("-m", "pip", "install", "--no-index", "--no-deps", "--target", site, *tmp_path.glob("*.whl"))
    assert Path(python("-c", "import togi; print(togi.__file__)")).is_relative_to(site)
    assert (site / "togi" / "py.typed").exists()
    for sources in ("export/program_sources", "analyze/sources", "analyze/page/assets"):
        shipped, written = (
            {path.name for path in (root / "togi" / sources).iterdir()} for root in (site, CHECKOUT / "src")
        )
        assert shipped == written

    np.save(tmp_path / "x.npy", np.ones((2, 3), np.float32))
    python(site / "bin" / "togi", "compile", saved(scaling(), tmp_path / "net.onnx"))
    python("-m", "togi", "run", "net.togi", "--input", "x.npy", "-o", "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [[2, 2, 2]] * 2
