import re
import runpy

from tests.support import HERE


def test_the_readme_shows_the_examples_real_code_and_output(capsys):
    readme = (HERE.parent / "README.md").read_text(encoding="utf-8")
    script = HERE.parent / "examples/quickstart.py"
    runpy.run_path(script)
    assert re.search(r"(?s)```python\n(.*?)```", readme)[1] in script.read_text()
    assert re.search(r"(?s)```text\n(.*?)```", readme)[1] == capsys.readouterr().out
