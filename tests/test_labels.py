import pytest

from togi.errors import InputError
from togi.labels import read_labels

NAMES = ["cat", "café, small", "4 by 4"]


@pytest.fixture
def labels_in(tmp_path):
    def read(content, classes):
        path = tmp_path / "labels.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path, classes)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "cat\ncafé, small\n4 by 4",
        "\ufeffcat\r\ncafé, small\r\n4 by 4\r\n",
        "cat\rcafé, small\r4 by 4\r",
        "\n  cat \n\ncafé, small\t\n4 by 4\n\n",
        "# pets\ncat\ncafé, small\n4 by 4\n",
        "cat\ncafé, small\n4 by 4".encode("utf-16"),
        "cat\ncafé, small\n4 by 4".encode("cp1252"),
        'cat\n"café, small"\n4 by 4',
        "0  cat\n1  café, small\n2  4 by 4",
        "2:4 by 4\n0:cat\n1:café, small",
        "1. cat\n2. café, small\n3. 4 by 4",
        'id,name\n0,cat\n1,"café, small"\n2,4 by 4',
        "n01440764 cat\nn01443537 café, small\nn01484850 4 by 4",
        "__background__\ncat\ncafé, small\n4 by 4",
        '["cat", "café, small", "4 by 4"]',
        '{"0": ["n01", "cat"], "1": ["n02", "café, small"], "2": ["n03", "4 by 4"]}',
        "{0: 'cat',\n 1: 'café, small',\n 2: '4 by 4'}",
        '{"4 by 4": 2, "cat": 0, "café, small": 1}',
        '{"model_type": "vit", "id2label": {"1": "café, small", "0": "cat ", "2": "4 by 4"}}',
        "cat\ncafé,\u00a0small\n4 by 4",
        "cat\r\r\ncafé, small\r\r\n4 by 4".encode("utf-16"),
        "\ufeff0: cat\r\n\r\n1: café, small\r\n\r\n2: 4 by 4\r\n",
        "[0] cat\n[1] café, small\n[2] 4 by 4",
        "name\ncat\ncafé, small\n4 by 4",
        '"Name","ID"\n"4 by 4","2"\n"cat","0"\n"café, small","1"',
        'index,mid,display_name\n0,/m/01,cat\n1,/m/02,"café, small"\n2,/m/03,4 by 4',
        "sep=;\nPets;;\nlabel;name;\n0.0;cat;\n;;\n1.0;café, small;\n2.0;4 by 4;",
        "id\tlabel\nn01\tcat\nn02\tcafé, small\nn03\t4 by 4",
    ],
)
def test_one_list_in_the_forms_that_people_have(labels_in, content):
    assert labels_in(content, 3) == NAMES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0\n1\n2", ["0", "1", "2"]),
        ("20 km/h\n30 km/h\n50 km/h", ["20 km/h", "30 km/h", "50 km/h"]),
        ("cat\n\ndog", ["cat", "", "dog"]),
        ("0 cat\n2 dog", ["cat", "", "dog"]),
        ("0: cat\n1:\n2: dog", ["cat", "", "dog"]),
        ('{"0": "cat", "1": null, "2": "dog"}', ["cat", "", "dog"]),
        ("name\nlabel\nclass", ["name", "label", "class"]),
        ("label, tag\ncat\ndog", ["label, tag", "cat", "dog"]),
        ("[\n'\n{", ["[", "'", "{"]),
        ("!\n#\n$", ["!", "#", "$"]),
        ("1 cat\n2 dog", ["background", "cat", "dog"]),
    ],
)
def test_numbers_and_gaps(labels_in, content, expected):
    assert labels_in(content, 3) == expected


@pytest.mark.parametrize("classes", [1000, 1001])
@pytest.mark.parametrize("first", ["", "background\n", "dummy\n"])
def test_imagenet_with_or_without_a_background_class(labels_in, classes, first):
    labels = labels_in(first + "\n".join(f"kind{index}" for index in range(1000)), classes)
    assert (len(labels), labels[-1000], labels[-1]) == (classes, "kind0", "kind999")


@pytest.mark.parametrize(
    ("content", "classes", "cause"),
    [
        ("", 3, "0 labels"),
        ("cat\ndog", 3, "2 labels.*3 classes"),
        ("cat\ndog\nowl\nfox", 3, "4 labels.*3 classes"),
        pytest.param("background\n" + "kind\n" * 999, 1001, "1000 labels", id="a lost line"),
        ("0 cat\n1 dog\n2 owl\n3 fox", 3, "4 labels.*3 classes"),
        ('[\n"cat",\n"dog",', 3, "starts like JSON"),
        ('{"0": "cat", "1": "dog", "note": "pets"}', 3, "starts like JSON"),
        ("id,name\n", 3, "but the model has 3"),
        ("cat\ndog\nowl".encode("utf-16-le"), 3, "not a text file in UTF-8"),
        (b"\x89PNG\0\0", 3, "not a text file"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels_in, content, classes, cause):
    with pytest.raises(InputError, match=cause):
        labels_in(content, classes)
