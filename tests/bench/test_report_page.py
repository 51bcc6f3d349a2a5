import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
RACE = """
print("| Model | Threads | Speed-up |\\n|---|---:|---:|")
print("| <fast> | 1 | 2.00× |\\n| slow | 1 | 0.50× |\\n| alone | 1 | - |")
"""


def regenerate(folder, scripts, *parts):
    page = folder / "page.md"
    blocks = []
    for command, source in scripts.items():
        (folder / command.split()[0]).write_text(source, "utf-8")
        blocks.append(f"```sh\npython {folder / command}\n```\n\n<!-- output -->\nstale\n<!-- end -->\n")
    page.write_text("Prose.\n".join(blocks))
    command = [sys.executable, ROOT / "benchmarks" / "report.py", "--page", page, *parts]
    return subprocess.run(command, capture_output=True, text=True), page.read_text("utf-8")


def test_a_loss_is_drawn_as_long_as_the_same_win(tmp_path):
    run, page = regenerate(tmp_path, {"race.py --set fp32": RACE})
    assert run.returncode == 0, run.stderr
    assert "| slow | 1 | 0.50× |" in page and "stale" not in page
    chart = ElementTree.parse(tmp_path / "page.svg")
    _, win, loss = chart.findall("{*}rect")
    assert win.get("width") == loss.get("width") and win.get("fill") != loss.get("fill")
    assert float(loss.get("x")) + float(loss.get("width")) == float(win.get("x"))
    assert "<fast>" in [label.text for label in chart.findall("{*}text")]


def test_a_missed_bound_is_shown_and_fails_the_run(tmp_path):
    run, page = regenerate(tmp_path, {"short.py": "print('88%'); exit(1)", "later.py": "print('done')"})
    assert run.returncode == 1 and "short.py" in run.stderr and "later.py" not in run.stderr.splitlines()[-1]
    assert "88%" in page and "done" in page and "Prose." in page


def test_only_the_named_commands_run(tmp_path):
    _, page = regenerate(tmp_path, {"a.py": "print('first')", "b.py": "print('second')"}, "b.py")
    assert "first" not in page and "stale" in page and "second" in page


def test_the_manuals_page_has_figures_after_each_command():
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    outputs = re.findall(r"```\n\n<!-- output -->(.*?)<!-- end -->", page, re.DOTALL)
    assert len(outputs) == page.count("```sh") and all("|" in output for output in outputs)
