import re

import pytest

from conftest import ROOT

PAGES = [
    ROOT / "README.md",
    *(page for folder in ("docs", "models", "firmware-notes") for page in (ROOT / folder).glob("*.md")),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_row_of_the_inputs_page_names_a_test_that_exists():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    rows = re.findall(r"^\|.*\| ([^|]*) \|$", (ROOT / "docs" / "inputs.md").read_text(), re.MULTILINE)
    named = [re.findall("`(.*?)`", cell) for cell in rows if cell not in ("---", "Test")]
    assert len(named) > 30 and all(named)
    assert [name for names in named for name in names if f"def test_{name}" not in tests] == []
