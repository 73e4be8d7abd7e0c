"""Time a trial with daily status beside R's rms and Hmisc, on the same data and one thread.

R follows only the first few patients, one call each, and gives them no intervals. Its side is
included if Rscript has rms. The whole run takes about a minute.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from speed import has_r_package, run_r, timed
from threadpoolctl import threadpool_limits
from transition_tests import Design

FOLLOWED_IN_R = 20


def whole_report(design, data):
    """The fit and its tests, every table, the check's figures, and predictions for the last day."""
    fit = design.fit(data)
    fit.tidy()
    fit.occupancy("arm")
    fit.time_in_state("arm")
    fit.treatment_effects("arm", at_least=0, better="lower")
    fit.occupancy(by="arm")
    fit.predict(data[data.day == 2], time=design.days)


def in_r(design, data):
    pairs = data.assign(yprev=data.groupby("id").y.shift()).dropna()
    with tempfile.TemporaryDirectory() as folder:
        pairs.to_csv(path := Path(folder) / "data.csv", index=False)
        fitting, following, days = run_r(
            Path(__file__).with_suffix(".R"), path, FOLLOWED_IN_R
        )
    fit = design.fit(data.assign(is_first=data.id < FOLLOWED_IN_R))
    frame = fit.time_in_state("arm", states=0, by="is_first").to_frame()
    if abs(frame.control.iloc[-1] - days) > 1e-3:
        raise SystemExit(
            f"R has {days} days at home, and ordstat {frame.control.iloc[-1]}."
        )
    scaled = following * design.patients / FOLLOWED_IN_R
    print(
        f"  R fits in {fitting:.2f} s. Following all patients would take {scaled:.0f} s."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    for patients, missed in (
        [(200, 0)] if quick else [(1000, 0), (1000, 0.05), (1000, 0.25), (10_000, 0)]
    ):
        design = Design(patients, days=28, missed=missed)
        data = design.draw(np.random.default_rng(0))
        whole_report(design, data)  # so that importing is not measured
        fit = timed(lambda design=design, data=data: design.fit(data).tidy())
        whole = timed(lambda design=design, data=data: whole_report(design, data))
        print(
            f"{patients:,} patients, {missed:.0%} missed: the fit and its tests {fit:.2f} s, "
            f"the whole report {whole:.2f} s",
            flush=True,
        )
        if (patients, missed) == (1000, 0) and has_r_package("rms"):
            in_r(design, data)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
