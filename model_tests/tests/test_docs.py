import re
import runpy
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
INSTALLED = {"node_modules", ".packages"}  # where the examples put other people's packages


def test_the_generated_tables_are_current():
    pages = dict(runpy.run_path(REPOSITORY / "docs/generate.py")["pages"]())
    assert pages
    assert [path.name for path, text in pages.items() if path.read_text() != text] == [], "run docs/generate.py"


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = {
        REPOSITORY / "README.md",
        *(page for page in (REPOSITORY / "docs").rglob("*.md") if not INSTALLED & set(page.parts)),
    }
    links = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())}
        for page in pages
    }
    assert [link for found in links.values() for link in found if not link.exists()] == []
    assert pages - links[REPOSITORY / "README.md"] == {REPOSITORY / "README.md"}
