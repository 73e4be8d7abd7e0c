import re
import runpy

import matplotlib
import pytest
from matplotlib import pyplot

from tests.support import HERE

PAGES = [HERE.parent / "README.md", *sorted((HERE.parent / "docs").glob("*.md"))]


@pytest.mark.filterwarnings(
    "ignore::ordstat.errors.SeparationWarning"
)  # iris separates
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {"__name__": "page"})
    pyplot.close("all")
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_the_examples_real_code_and_output(capsys):
    readme = (HERE.parent / "README.md").read_text(encoding="utf-8")
    script = HERE.parent / "examples/quickstart.py"
    runpy.run_path(script)
    assert re.search(r"(?s)```python\n(.*?)```", readme)[1] in script.read_text()
    assert re.search(r"(?s)```text\n(.*?)```", readme)[1] == capsys.readouterr().out
