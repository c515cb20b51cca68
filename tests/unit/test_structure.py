"""What a reader of the source may rely on."""

import re
from collections import defaultdict
from pathlib import Path

import clwhy

PACKAGE = Path(clwhy.__file__).parent


def test_no_class_name_is_used_twice():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"^ *class (\w+)[(:]", path.read_text("utf-8"), re.MULTILINE):
            places[name].append(path.relative_to(PACKAGE).as_posix())
    assert "Record" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
