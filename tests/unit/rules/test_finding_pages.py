"""Every id that a finding can have is explained on a page, and the index lists the pages."""

import ast
import re

from support import ROOT

from clwhy.rules.static.ids import TITLES

PAGES = ROOT / "docs" / "findings"
SOURCE = ROOT / "src" / "clwhy"
ID_POSITIONS = {"Suspect": 0, "Alarm": 0, "finding": 0, "finding_at": 2, "_error": 2}


def ids_in(path):
    """The ids that its calls give to findings, as text or through a constant."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    constants = {
        ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        given = call.args[ID_POSITIONS[name] :][:1] if name in ID_POSITIONS else []
        if name in ("Finding", "RunFinding", *ID_POSITIONS):
            given += [keyword.value for keyword in call.keywords if keyword.arg == "id"]
        for value in (constants.get(ast.unparse(value), value) for value in given):
            if isinstance(value, ast.Constant):
                yield value.value


def test_every_id_has_a_page():
    emitted = {id for path in SOURCE.rglob("*.py") for id in ids_in(path)}
    assert {"skipped-work-items", "tail-effect", "low-occupancy", "leak"} <= emitted
    assert emitted - {page.stem for page in PAGES.glob("*.md")} == set()


def test_every_cause_and_rule_gives_the_id_that_its_file_is_named_for():
    rules = [*SOURCE.glob("rules/static/[a-z]*.py")]
    for path in (*rules, *SOURCE.glob("diagnose/causes/[a-z]*.py")):
        (id,) = set(ids_in(path))
        assert set(id.split("-")) <= set(path.stem.split("_")), path  # a second rule adds a word
    assert {path.stem.replace("_", "-") for path in rules} == set(TITLES)


def test_the_index_lists_each_page_and_no_link_is_dead():
    index = (PAGES / "README.md").read_text()
    for page in (*PAGES.glob("*.md"), ROOT / "docs" / "check.md"):
        assert page.stem in ("README", "check") or f"({page.name})" in index
        for link in re.findall(r"\]\(([\w./-]+\.md)", page.read_text()):
            assert (page.parent / link).is_file(), (page, link)
