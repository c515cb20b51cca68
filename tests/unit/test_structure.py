"""What a reader of the source may rely on."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import clwhy

PACKAGE = Path(clwhy.__file__).parent


def test_no_class_name_is_used_twice():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"^ *class (\w+)[(:]", path.read_text("utf-8"), re.MULTILINE):
            places[name].append(path.relative_to(PACKAGE).as_posix())
    assert "Record" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("package", ["trace", "substitution"])
def test_the_layers_files_include_each_other_in_no_circle(package):
    """A call needs its header, so this holds for calls too."""
    included = defaultdict(set)
    for path in (PACKAGE / package / "layer").rglob("*.[ch]"):
        headers = re.findall(r'#include "(\w+)\.h"', path.read_text("utf-8"))
        included[path.stem] |= set(headers) - {path.stem}
    order = list(TopologicalSorter(included).static_order())  # it raises, and names the circle
    assert order.index("state") < order.index("entry")
