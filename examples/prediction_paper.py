"""A prediction model, from its file to the tables and figures of its paper.

Give it a CSV file of the 1996 American National Election Study, or use the bundled one.
"""

import sys

import ordstat

survey = ordstat.read(*sys.argv[1:]) if sys.argv[1:] else ordstat.datasets.load("anes")
labels = {"selfLR": "Own place, left to right", "ClinLR": "Clinton's place"}
labels |= {"DoleLR": "Dole's place", "age": "Age", "educ": "Education"}
predictors, means = list(labels), dict.fromkeys(labels, "mean")
labels["PID"] = "Party identification"

# The largest places are held back, to see whether the model travels.
survey["Sample"] = (survey.popul >= 100).map({False: "Development", True: "Validation"})
development, cities = (rows for _, rows in survey.groupby("Sample"))
fit = ordstat.fit(f"PID ~ {' + '.join(predictors)}", development)
described = survey[["Sample", "PID", *predictors]]
tables = [
    ordstat.describe(described, by="Sample", statistic=means, labels=labels),
    ordstat.table(fit, layout="inline", thresholds=True, labels=labels, title="Model"),
    fit.validate(labels=labels),
    fit.validate(cities, labels=labels),
    fit.importance(labels=labels),
]
for number, table in enumerate(tables, start=1):
    print(table, end="\n\n")
    for suffix in ("docx", "tex"):
        table.save(f"prediction_table{number}.{suffix}")
for number, table in enumerate(tables[2:], start=1):
    table.plot().figure.savefig(f"prediction_figure{number}.png")
