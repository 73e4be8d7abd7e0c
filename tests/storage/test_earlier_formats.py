"""Files of every released format, opened by a process that did not write them."""

import hashlib
import json

import pytest
from numpy.testing import assert_allclose

import ordstat
from ordstat.errors import DataError
from ordstat.models.registry import MODELS
from ordstat.storage.archive import FORMAT
from tests.storage.make_fixtures import completed, rows
from tests.support import HERE, flat

FILES = sorted((HERE / "storage").glob("format_*/*.ordstat"))
RELEASED = {"format_1": "cd25e04f8c8b29ca", "format_3": "3e2826f300e43b8a"}


@pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_it_opens_whole(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    new = ordstat.read(path.with_name("new.csv"))
    ordstat.load(path).save(tmp_path / "again.ordstat")
    for fit in (ordstat.load(path), ordstat.load(tmp_path / "again.ordstat")):
        assert_allclose(fit.predict_proba(new), expected["proba"], rtol=0, atol=1e-10)
        assert fit.predict(new).n_ranks.tolist() == expected["n_ranks"]
        assert_allclose(fit.tidy().std_error.tolist(), expected["std_error"])
        assert flat(fit.summary()) == flat(" ".join(expected["summary"]))
    if path.stem.startswith("pooled"):
        assert ordstat.load(path, data=completed()).drop1().to_frame().p_value[0] < 0.5
        with pytest.raises(DataError, match="pooled over 3 completed tables"):
            ordstat.load(path, data=rows(70, 0))
    else:
        assert ordstat.load(path, data=rows(70, 0)).residuals().abs().max() < 1


def test_every_model_has_a_file():
    assert {
        path.stem for path in FILES if path.parent.name == f"format_{FORMAT}"
    } >= set(MODELS)


@pytest.mark.parametrize("folder", RELEASED)
def test_a_released_formats_files_are_never_written_again(folder):
    paths = sorted((HERE / "storage" / folder).iterdir())
    # Git may change the line endings of the text files.
    content = b"".join(
        path.read_bytes() if path.suffix == ".ordstat" else path.read_text().encode()
        for path in paths
    )
    assert hashlib.sha256(content).hexdigest().startswith(RELEASED[folder])


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_an_earlier_robust_fit_keeps_its_tests_until_it_is_updated(folder):
    old = ordstat.load(
        HERE / "storage" / folder / "clustered.ordstat", data=rows(70, 0)
    )
    new = old.update()
    large = new.robust("subject", tests="large-sample")
    assert_allclose(old.pvalues, large.pvalues, rtol=1e-6)
    assert_allclose(
        *(each.anova().to_frame().p_value for each in (old, large)), rtol=1e-6
    )
    assert "large-sample ones" in flat(old.margins())
    assert "df" in new.tidy()
