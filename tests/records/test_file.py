import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from togi.errors import InputError
from togi.records import Record, RecordFile

SAMPLE = Path(__file__).with_name("version1.jsonl")
SAMPLE_TARGET = "x86_64 avx2,fma l1=32K l2=512K"
SAMPLE_ANSWERS = {"schedule o24x40_k32 0123456789ab": "loops(i0:6 i1:16 k0:4) vector(i1) parallel(i0)"}


def choice(kernel, answer, time=1, target="cpu"):
    return Record("choice", target, kernel, answer, time)


def line(**changes):
    return json.dumps(json.loads(choice("k", "a").encode()) | changes).encode()


@pytest.fixture
def file(tmp_path):
    return RecordFile(tmp_path / "records.jsonl")


def test_a_file_of_version_1_opens_for_ever(caplog):
    fast, wrong, *choices = RecordFile(SAMPLE).read()
    assert (fast.kind, fast.ratio, fast.time, fast.failure) == ("trial", 0.875, 1790000000.25, None)
    assert (wrong.ratio, wrong.failure) == (None, "it gave a wrong answer")
    assert [record.answer for record in choices[1:]] == ["chained", None]
    assert RecordFile(SAMPLE).answers(SAMPLE_TARGET) == SAMPLE_ANSWERS
    assert not caplog.records


def test_what_is_written_is_still_version_1(file):
    file.append(RecordFile(SAMPLE).read())
    assert file.path.read_text().splitlines() == SAMPLE.read_text().splitlines()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: f"\ufeff{text}" * 2,
        lambda text: text.replace('"kind"', '"note": "é", "kind"'),
    ],
    ids=["mark", "crlf", "no last newline", "blank lines", "joined", "unknown field"],
)
def test_a_file_that_an_editor_has_saved_means_the_same(resave, file, caplog):
    file.path.write_bytes(resave(SAMPLE.read_text()).encode())
    file.append([choice("k", "a", target=SAMPLE_TARGET)])
    assert file.answers(SAMPLE_TARGET) == SAMPLE_ANSWERS | {"k": "a"}
    assert not caplog.records


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (line()[:40], "is not JSON"),
        (b"\xff\x00\xfe", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[1]", "has no version"),
        (line(version=True), "has no version"),
        (line(version=2), "has format version 2, which needs a newer togi"),
        (line(kind="verdict"), "has no valid 'kind'"),
        (line(kernel=["k"]), "has no valid 'kernel'"),
        (line(time=float("nan")), "has no valid 'time'"),
        (line(kind="trial", ratio=0), "has no valid 'ratio'"),
        (line(kind="trial"), "is a trial without"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_line_is_skipped_with_one_notice(damaged, cause, file, caplog):
    good = [choice("first", "a"), choice("last", "b")]
    file.path.write_bytes(good[0].encode() + damaged + b"\n" + good[1].encode())
    assert file.read() == good
    assert file.answers("cpu") == {"first": "a", "last": "b"}
    (notice,) = caplog.messages
    assert f"'{file.path}': skipping line 2, which {cause}" in notice


def test_a_torn_last_line_does_not_swallow_the_next(file, caplog):
    file.path.write_bytes(choice("whole", "a").encode() + choice("torn", "b").encode()[:-9])
    file.append([choice("next", "c")])
    assert file.answers("cpu") == {"whole": "a", "next": "c"}
    assert "line 2" in caplog.text


def test_processes_append_at_once_without_loss(file, caplog):
    script = """if True:
        import sys
        from togi.records import Record, RecordFile
        print(flush=True), input()
        for n in range(80):
            batch = (Record("choice", sys.argv[1], f"{n} {k}", "x" * 900, 1) for k in range(12))
            RecordFile.from_environment().append(batch)
    """
    options = {"env": {"TOGI_RECORDS": str(file.path)}, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, name], **options) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(set(file.read())) == 3 * 80 * 12
    assert not caplog.records


def test_merging_gives_the_same_in_any_order_and_adds_nothing_twice(tmp_path):
    parts = [
        [choice("newer", "old", 1), choice("undone", "a", 2), choice("tied", "a", 5)],
        [choice("newer", "new", 3), choice("tied", "b", 5), choice("undone", "a", 2)],
        [choice("undone", None, 4), choice("newer", "foreign", 9, target="other")],
    ]
    files = [RecordFile(tmp_path / f"part{number}") for number in range(3)]
    for file, records in zip(files, parts, strict=True):
        file.append(records)
    for number, order in enumerate(itertools.permutations(files)):
        merged = RecordFile(tmp_path / f"merged{number}")
        assert sum(map(merged.merge, order)) == 7
        assert sum(map(merged.merge, (*order, merged))) == 0
        assert merged.answers("cpu") == {"newer": "new", "tied": "b"}


def test_a_long_file_is_parsed_once_and_again_when_it_changes(file, monkeypatch):
    file.append(choice("k", "a", time) for time in range(1, 2000))
    assert file.answers("cpu") == {"k": "a"}
    with monkeypatch.context() as patch:
        patch.delattr(Record, "decode")
        assert file.answers("cpu") == {"k": "a"}
    file.append([choice("k", "b", 2000)])
    assert (file.answers("cpu"), file.answers("other")) == ({"k": "b"}, {})


def test_a_folder_in_its_place_stops_tuning_but_no_compile(tmp_path, caplog):
    with pytest.raises(InputError, match="cannot be written: Is a directory"):
        RecordFile(tmp_path).append([])
    assert RecordFile(tmp_path).answers("cpu") == {}
    assert "Compiling without tuning" in caplog.text


def test_the_file_lies_in_the_cache_folder_unless_it_is_named(tmp_path, monkeypatch):
    assert RecordFile.from_environment().path == tmp_path / "cache" / "tuning.jsonl"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TOGI_RECORDS", "~/mine.jsonl")
    assert RecordFile.from_environment().path == tmp_path / "mine.jsonl"
