"""Past a limit, the refusal comes before the memory is asked for."""

import subprocess
import sys
import tracemalloc

import pytest

import ordstat
from tests.support import HERE, proportional_odds

UNDER_A_CAP = """
import gzip, os, resource, warnings
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2_500_000_000,) * 2)
import numpy as np
import ordstat
from ordstat.models import GaussianProcess
from tests.support import proportional_odds

warnings.simplefilter("ignore")
data = proportional_odds(100_000)
data = data.assign(k=data.index % 900, fine=data.x.rank() // 20)
fine, small = ordstat.fit("fine ~ z", data), data[:50]
with open(os.path.join(FOLDER, "big.csv"), "wb") as file:
    file.truncate(10**10)
with open(os.path.join(FOLDER, "big.gz"), "wb") as file:
    file.write(gzip.compress(bytes(10**7), 1) * 300)
for job in [
    'ordstat.read(os.path.join(FOLDER, "big.csv"))',
    'ordstat.read(os.path.join(FOLDER, "big.gz"))',
    'ordstat.fit("y ~ factor(fine)", data)',
    'ordstat.fit("y ~ C(k, Helmert)", data)',
    'ordstat.fit("y ~ factor(k)", data, "all_threshold")',
    'ordstat.fit("y ~ factor(k) * ns(x, 9)", data)',
    'ordstat.fit("y ~ (" + "+".join(f"I(x + {i})" for i in range(60)) + ")^5", data)',
    'ordstat.fit("y ~ x", small.assign(n=10**9), "lad", weights=ordstat.Counts("n"))',
    'ordstat.fit("y ~ x", small, grid={"penalty": range(101), "max_iter": range(1, 101)})',
    'ordstat.fit("y ~ x", data, "svm")',
    'ordstat.fit("y ~ x", data, GaussianProcess(max_exact=10**6))',
    'fine.predict_proba()',
    'fine.update(nominal="~ g")',
    'fine.conf_int(method="profile")',
]:
    try:
        eval(job)
        print("Not refused:", job)
    except ordstat.errors.LimitError:
        pass
# These are linear in the ranks, so they have no limit and must fit under the cap.
fine.robust(), fine.influence(), fine.margins()
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's limit on address space"
)
@pytest.mark.slow
def test_each_limit_under_a_memory_cap(tmp_path):
    script = f"FOLDER = {str(tmp_path)!r}\n{UNDER_A_CAP}"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=HERE.parent
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr[-2000:]


def peak_memory(work, size):
    tracemalloc.start()
    work(size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("work", "most"),
    [
        (lambda k: ordstat.fit("y ~ x + g", proportional_odds(3000 * k)).summary(), 11),
        (lambda k: ordstat.fit("y ~ x", proportional_odds(20_000, 300 * k)).bse, 2),
        (
            lambda k: ordstat.fit(
                "y ~ factor(k)",
                proportional_odds(4000).assign(k=lambda d: d.index % (10 * k)),
            ),
            11,
        ),
        (
            lambda k: ordstat.evaluate(
                "y ~ x", proportional_odds(2000), scheme=ordstat.Holdout(repeats=5 * k)
            ),
            11,
        ),
    ],
    ids=["rows", "ranks", "levels", "splits"],
)
def test_ten_times_the_size_takes_no_more_memory_than_the_job_needs(work, most):
    work(1)
    assert peak_memory(work, 10) < most * peak_memory(work, 1)
