"""Every id that a finding can have is explained on a page, and the index lists the pages."""

import re

from support import ROOT

from clwhy.rules.registry import rules

PAGES = ROOT / "docs" / "findings"


def test_every_id_has_a_page():
    assert {rule.id for rule in rules()} <= {page.stem for page in PAGES.glob("*.md")}


def test_the_index_lists_each_page_and_no_link_is_dead():
    index = (PAGES / "README.md").read_text()
    for page in (*PAGES.glob("*.md"), ROOT / "docs" / "check.md"):
        assert page.stem in ("README", "check") or f"({page.name})" in index
        for link in re.findall(r"\]\(([\w./-]+\.md)", page.read_text()):
            assert (page.parent / link).is_file(), (page, link)
