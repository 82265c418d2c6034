import re
import runpy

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


def test_the_reference_is_the_codes():
    written = runpy.run_path(ROOT / "docs" / "reference.py")["page"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == written, "run docs/reference.py"
