import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import docx
import numpy as np
import pytest

import ordstat
from tests.support import HERE, grouped, proportional_odds, surveyed, with_gaps

RANKS = ["None", "Mild", "Severe"]
FIT = 'fit "pain ~ x + g" survey.csv --levels None,Mild,Severe'
NEW = "id;x;g;note\n007;-0,5;a;=SUM(A1)\n008;;b;-2+3\n009;1,5;c;two\twords\n"


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    table = proportional_odds(120, 3).round(4)
    table["pain"] = [RANKS[y - 1] for y in table.y]
    (tmp_path / "survey.csv").write_text(
        "Pain survey\n" + table.to_csv(sep=";", decimal=",", index=False)
    )
    (tmp_path / "new.csv").write_text(NEW)
    monkeypatch.chdir(tmp_path)
    return command


def test_from_an_export_to_predictions(run):
    fit = ordstat.fit("pain ~ x + g", ordstat.read("survey.csv"), levels=RANKS)
    assert run(f"{FIT} --out s.tex --table t.docx --save m.ordstat") == (
        0,
        f"{fit.summary()}\n",
        "",
    )
    assert docx.Document("t.docx").tables[0].cell(0, 1).text == "pain"
    status, out, err = run("predict m.ordstat new.csv")
    rows = list(csv.reader(io.StringIO(out), delimiter=";"))
    assert (status, err) == (
        0,
        "Warning: There is no prediction for 1 row with a missing predictor.\n",
    )
    assert [row[:4] for row in rows[1:]] == [
        ["007", "-0,5", "a", "'=SUM(A1)"],
        ["008", "", "b", "'-2+3"],
        ["009", "1,5", "c", "two\twords"],
    ]
    expected = fit.augment(ordstat.read("new.csv"))
    run("predict m.ordstat new.csv --out p.csv")
    assert list(ordstat.read("p.csv").p_Severe.dropna()) == pytest.approx(
        list(expected.p_Severe.dropna())
    )
    records = json.loads(run("predict m.ordstat new.csv --json --rule median")[1])
    assert [record["n_ranks"] for record in records] == [1, None, 1]


def test_the_summarys_options_are_the_librarys(run):
    summary = fitted_here().summary(alpha=0.1, scores=False, labels={"x": "Age"})
    assert run(f"{FIT} --alpha 0.1 --no-scores --label x=Age") == (
        0,
        f"{summary}\n",
        "",
    )


def test_json_holds_the_librarys_numbers(run):
    housing = ordstat.datasets.load("housing")
    fit = ordstat.fit("Sat ~ Infl", housing, weights="Freq")
    given = '"Sat ~ Infl" housing --weights Freq --json'
    assert [
        row["std_error"] for row in json.loads(run(f"fit {given} --robust")[1])["tidy"]
    ] == list(fit.robust().bse)
    scores = ordstat.evaluate(fit, scheme=ordstat.Holdout(0.4)).score
    assert json.loads(run(f"evaluate {given} --scheme holdout --test-size 0.4")[1])[
        "score"
    ] == dict(scores)
    tests = json.loads(run(f"compare {given} --model logit --model probit")[1])["tests"]
    expected = ordstat.compare(
        {"logit": fit, "probit": fit.update(model="probit")}
    ).tests
    assert [row["difference"] for row in tests] == list(expected.difference)
    assert "Sat ~ Infl + Cont" in run(f"compare {given} --against '. ~ . + Cont'")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('fit "pain ~ x" survey.csv', '--levels "None,Mild,Severe"'),
        ('fit survey.csv "pain ~ x"', "formula comes first"),
        ('fit "y ~ x" survy.csv', 'mean "survey.csv"'),
        (f"{FIT} --out survey.csv", "would be lost"),
        (f"{FIT} --out table.pdf", ".docx"),
        (f"{FIT} --save nowhere/m", "no folder"),
        (f"{FIT} --rule best", "beta=2"),
        (f"{FIT} --model gpp", 'mean "gp"'),
        ('evaluate "y ~ x" survey.csv --test-size 0.3', "does not apply"),
        ('compare "y ~ x" survey.csv', "nothing to compare"),
        ("predict survey.csv new.csv", "not a model"),
    ],
)
def test_bad_input_gets_one_message(line, message, run):
    status, out, _ = run(line)
    assert status.startswith("Error: ")
    assert message in status
    assert out == ""


def test_a_real_process_fails_on_standard_error():
    done = subprocess.run(
        [sys.executable, "-m", "ordstat", "fit", "y ~ x", "absent.csv"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


def test_help_loads_nothing_slow():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ordstat", "fit", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--levels" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"numpy", "pandas", "scipy", "rich"}


def test_predict_reads_as_the_fit_did_and_keeps_empty_rows(run):
    table = proportional_odds(100).assign(code=["01", "NA"] * 50)
    table.to_csv("coded.csv", index=False)
    Path("new.csv").write_text("x,code\n-99,01\n,\n1,01\n1,NA\n")
    run('fit "y ~ x + code" coded.csv --missing -99 --text code --save m.ordstat')
    records = json.loads(run("predict m.ordstat new.csv --json")[1])
    assert [record["lower"] is None for record in records] == [True, True, False, False]


def test_a_rule_is_tuned_with_the_clusters_whole(run):
    table = proportional_odds(120, 3)
    table.assign(school=table.index % 40).to_csv("schools.csv", index=False)
    line = 'fit "y ~ x" schools.csv --cluster school --rule coverage=0.8 --json'
    status, printed, messages = run(line)
    clustered = ordstat.fit("y ~ x", ordstat.read("schools.csv")).robust("school")
    with pytest.warns(ordstat.OrdstatWarning, match="approximate"):
        expected = clustered.update(rule=ordstat.Coverage(0.8))
    assert (status, "both sides" in messages) == (0, False)
    assert json.loads(printed)["tidy"][0]["std_error"] == pytest.approx(
        expected.bse["x"]
    )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--model adjacent", {"model": "adjacent"}),
        (
            "--model stopping --sampling-weights w",
            {"model": "stopping", "sampling_weights": "w"},
        ),
        ("--model multinomial --cluster id", {"model": "multinomial", "cluster": "id"}),
        (
            "--model probit --firth",
            {"model": ordstat.models.Cumulative("probit", firth=True)},
        ),
        (
            "--penalty tune --l1-ratio 0.5 --unpenalised x",
            {
                "model": ordstat.models.Cumulative(
                    penalty="tune", l1_ratio=0.5, unpenalised="x"
                )
            },
        ),
        ("--nominal auto", {"nominal": "auto"}),
        ("--subset \"z > -1 & g != 'c'\"", {"subset": "z > -1 & g != 'c'"}),
    ],
)
def test_families_and_subsets(flags, options, run):
    data = proportional_odds(120, 3).assign(
        id=np.arange(120) % 20, w=1 + np.arange(120) % 3
    )
    data.round(4).to_csv("rows.csv", index=False)
    fit = ordstat.fit("y ~ x", ordstat.read("rows.csv"), **options)
    assert run(f"fit 'y ~ x' rows.csv {flags} --save m") == (
        0,
        f"{fit.summary()}\n",
        "",
    )
    predicted = json.loads(run("predict m rows.csv --json")[1])
    assert [row["p_3"] for row in predicted] == pytest.approx(
        list(fit.predict_proba(data.round(4))[3])
    )


def test_firth_and_subset_reach_evaluate_and_compare(run):
    rest = "'y ~ x' survey.csv --folds 3 --firth --subset 'z > 0'"
    assert "Firth's bias reduction" in run(f"evaluate {rest}")[1]
    assert "the subset z > 0" in run(f"compare {rest} --model logit,probit")[1]
    assert (
        "--firth needs a cumulative link" in run(f"compare {rest} --model logit,gp")[0]
    )


def test_large_sample_tests(run):
    Path("rows.csv").write_text(
        proportional_odds().assign(id=np.arange(300) % 30).to_csv(index=False)
    )
    small, large = (
        json.loads(run(f"fit 'y ~ x' rows.csv --cluster id --json {flag}")[1])["tidy"][
            0
        ]
        for flag in ("", "--large-sample")
    )
    assert small["std_error"] == large["std_error"]
    assert small.keys() - large.keys() == {"df"}


@pytest.mark.parametrize(
    ("flags", "advice"),
    [("", "with --firth."), ("--model probit", "--model probit --firth")],
)
def test_separation_names_the_flag(flags, advice, run):
    assert (
        advice
        in run(f"fit 'y ~ dose' {HERE / 'cases' / 'complete_separation.csv'} {flags}")[
            2
        ]
    )


def test_a_mixed_model_from_a_file_to_its_predictions(run):
    data = grouped(sd=2).round(3).assign(id=lambda d: [f"{n:03}" for n in d.id])
    data.to_csv("visits.csv", index=False)
    Path("next.csv").write_text("x,id\n0.5,007\n0.5,nobody\n")
    model = ordstat.models.Cumulative(quadrature=5)
    fit = ordstat.fit("y ~ x + (1 | id)", data, model)
    status, out, _ = run(
        'fit "y ~ x + (1 | id)" visits.csv --quadrature 5 --save m --save-rows needed --json'
    )
    assert (status, json.loads(out)["glance"]["log_likelihood"]) == (
        0,
        pytest.approx(fit.llf),
    )
    assert [part["kind"] for part in json.loads(out)["variance_components"]] == [
        "sd",
        "icc",
    ]
    for flag, random in (("", None), ("--random marginal", "marginal")):
        found = json.loads(run(f"predict m next.csv --json {flag}")[1])
        expected = fit.predict_proba(
            {"x": [0.5] * 2, "id": ["007", "nobody"]}, random=random
        )
        assert [row["p_1"] for row in found] == pytest.approx(list(expected[1]))
    assert run('fit "y ~ x + (1 | id)" visits.csv --quadrature 5 --save m')[0] == 0
    assert "--save-rows needed" in run("predict m next.csv")[0]
    assert json.loads(run("predict m next.csv --json --random marginal")[1]) == found


def test_what_a_saved_model_holds_is_chosen_before_the_fit(run):
    grouped().to_csv("visits.csv", index=False)
    fit = 'fit "y ~ x" visits.csv'
    assert "--save-rows needed" in run(f"{fit} --model svm --save m")[0]
    assert "Add --save" in run(f"{fit} --save-rows all")[0]
    assert not Path("m").exists()
    assert run(f"{fit} --save m --save-rows all")[0] == 0
    assert len(ordstat.load("m").residuals()) == 200


@pytest.mark.slow
def test_flags_keep_a_mixed_models_groups_whole_unless_asked(run):
    grouped().to_csv("visits.csv", index=False)
    evaluate = 'evaluate "y ~ x + (1 | id)" visits.csv --folds 3'
    compare = 'compare "y ~ x" visits.csv --against ". ~ . + (1 | id)" --folds 3 --quadrature 1'
    for line in ('fit "y ~ x + (1 | id)" visits.csv', evaluate, compare):
        status, out, err = run(line)
        assert (status, err) == (0, "")
        assert "a new id" in out
        assert json.loads(run(f"{line} --json")[1])["question"] == "a new id"
        assert "a new row of a known id" in run(f"{line} --random conditional")[1]
    assert (
        "--quadrature is for a formula with"
        in run('fit "y ~ x" visits.csv --quadrature 3')[0]
    )
    assert (
        "--quadrature needs a model that takes random terms"
        in run(f"{evaluate} --model gp --quadrature 3")[0]
    )


TRIAL = '"pain ~ x + g" survey.csv --levels None,Mild,Severe'


def fitted_here(**options):
    return ordstat.fit(
        "pain ~ x + g", ordstat.read("survey.csv"), levels=RANKS, **options
    )


@pytest.mark.parametrize(
    ("line", "table"),
    [
        (
            f"contrasts {TRIAL} g --pairs all --adjust holm --average balanced --at x=0,1.5 "
            "--alpha 0.1",
            lambda: fitted_here().contrasts(
                "g",
                pairs="all",
                adjust="holm",
                average="balanced",
                at={"x": [0, 1.5]},
                alpha=0.1,
            ),
        ),
        (
            f"contrasts {TRIAL} x --at x=0,1 --by g --outcome mean --robust --model probit",
            lambda: (
                fitted_here(model="probit")
                .robust()
                .contrasts("x", at={"x": [0, 1]}, by="g", outcome="mean")
            ),
        ),
        (
            f"contrasts {TRIAL} x --at x=0,1,2 --pairs trend --at-least Mild",
            lambda: fitted_here().contrasts(
                "x", at={"x": [0, 1, 2]}, pairs="trend", at_least="Mild"
            ),
        ),
        (
            f"contrasts {TRIAL} g,x --at x=0,1 --outcome mean",
            lambda: fitted_here().contrasts(
                ["g", "x"], at={"x": [0, 1]}, outcome="mean"
            ),
        ),
        (
            'contrasts "y ~ x + g" survey.csv g --q 0.75',
            lambda: ordstat.fit("y ~ x + g", ordstat.read("survey.csv")).contrasts(
                "g", q=0.75
            ),
        ),
        (
            f"treatment-effects {TRIAL} g --at-least Mild --better lower --control b --label g=Arm",
            lambda: fitted_here().treatment_effects(
                "g", at_least="Mild", better="lower", control="b", labels={"g": "Arm"}
            ),
        ),
        (
            "describe survey.csv --by g --variables x,y --statistic y=mean --no-overall "
            "--weights y",
            lambda: ordstat.describe(
                ordstat.read("survey.csv"),
                by="g",
                variables=["x", "y"],
                statistic={"y": "mean"},
                overall=False,
                weights="y",
            ),
        ),
    ],
)
def test_the_papers_tables_are_the_librarys(run, line, table):
    assert run(f"{line} --out table.tex") == (0, f"{table()}\n", "")
    assert Path("table.tex").read_text(encoding="utf-8") == table().to_latex()
    assert len(json.loads(run(f"{line} --json")[1])["table"]) == len(table().to_frame())


def test_a_predictor_that_is_set_twice_keeps_both_values(run):
    table = fitted_here().contrasts("g", at={"x": [0, 1]})
    assert run(f"contrasts {TRIAL} g --at x=0 --at x=1")[1] == f"{table}\n"


def test_advice_and_refusals_speak_of_flags(run):
    assert "name a rank with --at-least." in run(f"treatment-effects {TRIAL} g")[1]
    assert "give its values with --at." in run(f"contrasts {TRIAL} x")[0]
    assert "--at age=30,60" in run(f"contrasts {TRIAL} g --at x")[0]
    assert "Leave it out" in run(f"contrasts {TRIAL} g --rule mode")[0]
    assert "Add --table" in run(f"{FIT} --layout inline")[0]
    assert "takes by=site" in run(f"{FIT} --rule coverage=0.8,by")[0]


def test_the_regression_table_takes_a_layout(run):
    assert run(f"{FIT} --table t.md --layout inline --label x=Dose")[0] == 0
    wanted = ordstat.table(fitted_here(), layout="inline", labels={"x": "Dose"})
    assert Path("t.md").read_text(encoding="utf-8") == wanted.to_markdown()


def test_flags_describe_a_survey(run):
    data = surveyed()
    data.to_csv("sample.csv", index=False)
    flags = "sample.csv --sampling-weights w --strata region --cluster town,home --fpc towns,homes"
    code = run(f'fit "y ~ x" {flags}')[0]
    assert 'region = "isle"' in code
    assert '--lonely "adjust"' in code
    stages = {
        "clusters": ["town", "home"],
        "fpc": ["towns", "homes"],
        "lonely": "adjust",
    }
    survey = ordstat.Survey("w", strata="region", **stages)
    fit, flags = (
        ordstat.fit("y ~ x + g", data, survey=survey),
        f"{flags} --lonely adjust",
    )
    assert run(f'fit "y ~ x + g" {flags}')[1] == f"{fit.summary()}\n"
    assert run(f'contrasts "y ~ x + g" {flags} g')[1] == f"{fit.contrasts('g')}\n"
    described = ordstat.describe(data, variables="g", survey=survey)
    assert run(f"describe {flags} --variables g")[1] == f"{described}\n"
    scores = json.loads(run(f'evaluate "y ~ x + g" {flags} --json')[1])["score"]
    assert scores["f1"] == pytest.approx(ordstat.evaluate(fit).score.f1)
    replicated = 'fit "y ~ x" sample.csv --sampling-weights w --replicates "rep*"'
    assert "Add --replicate-method" in run(replicated)[0]
    assert "--rho 0.5" in run(f"{replicated} --replicate-method fay")[0]
    assert "rho = 0.3" in run(f"{replicated} --replicate-method Fay --rho 0.3")[1]
    assert (
        '--replicate-method "half"' in run(f"{replicated} --replicate-method half")[0]
    )
    assert run(f"{replicated} --survey-df 0")[0].count("--survey-df must be") == 1
    stages = 'fit "y ~ x" sample.csv --sampling-weights w --cluster town,home'
    assert "4 units of town" in run(stages)[1]


@pytest.mark.parametrize("model", ["logit", "gp"])
def test_clusters_alone_make_no_survey_of_an_evaluation(run, model):
    grouped(20, 4).to_csv("rows.csv", index=False)
    fit = ordstat.fit("y ~ x", ordstat.read("rows.csv"), model, cluster="id")
    scheme = ordstat.CrossValidation(3)
    flags = f'"y ~ x" rows.csv --cluster id --folds 3 --model {model}'
    evaluation = ordstat.evaluate(fit, scheme=scheme)
    assert run(f"evaluate {flags}") == (0, f"{evaluation.summary()}\n", "")
    status, out, err = run(f"compare {flags} --model probit --json")
    assert (status, err) == (0, "")
    scores = [split["f1"] for split in json.loads(out)["splits"][:3]]
    assert scores == pytest.approx(list(evaluation.scores.f1))


def test_a_flag_imputes_and_pools(run):
    data = with_gaps(proportional_odds(120, 3), "x", "g")
    data.assign(empty=np.nan).to_csv("gaps.csv", index=False)
    assert "--impute 20" in run('fit "y ~ x + g" gaps.csv')[1]
    for flags, chosen in (("", "."), ("--impute-from z", "z")):
        code, out, _ = run(
            f'fit "y ~ x + g" gaps.csv --impute 2 --json --save m {flags}'
        )
        fit = ordstat.fit(
            "y ~ x + g", data, impute=ordstat.Impute(2, predictors=chosen)
        )
        assert code == 0
        assert [row["fmi"] for row in json.loads(out)["tidy"]] == pytest.approx(
            list(fit.tidy().fmi)
        )
    assert run("predict m new.csv")[0] == 0
    scored = run('evaluate "y ~ x" gaps.csv --impute 2 --folds 3 --json')[1]
    assert sum(split["n_test"] for split in json.loads(scored)["splits"]) == len(data)
    assert "at least 2" in run('fit "y ~ x" gaps.csv --impute 1')[0]


def test_a_flag_that_can_change_nothing_gives_a_warning(run):
    assert "--missing is for a file" in run('fit "PID ~ age" anes --missing 99')[2]
    run(f"{FIT} --save m.ordstat")
    assert (
        "decides its format" in run("predict m.ordstat new.csv --json --out p.csv")[2]
    )


def test_a_list_may_go_on_over_several_lines(run):
    assert run(FIT.replace("None,Mild,Severe", "'None,Mild\nSevere'")) == run(FIT)


def test_clusters_alone_draw_no_warning_about_sampling_weights(run):
    surveyed().to_csv("sample.csv", index=False)
    assert run("describe sample.csv --variables g --cluster town")[::2] == (0, "")
