"""A prediction model, from its file to the tables and figures of its paper.

Give it a CSV file of the 1996 American National Election Study, or use the bundled one.
"""

import sys

import ordstat

survey = ordstat.read(*sys.argv[1:]) if sys.argv[1:] else ordstat.datasets.load("anes")
labels = {
    "PID": "Party identification",
    "selfLR": "Own place, left to right",
    "age": "Age",
}
labels |= {"ClinLR": "Clinton's place", "DoleLR": "Dole's place", "educ": "Education"}
labels |= {"income": "Income band", "sample": "Sample"}
predictors = ["selfLR", "ClinLR", "DoleLR", "age", "educ", "income"]

# The largest places are held back, to see whether the model travels.
survey["sample"] = (survey.popul >= 100).map({False: "Development", True: "Validation"})
development, cities = (rows for _, rows in survey.groupby("sample"))
fit = ordstat.fit(f"PID ~ {' + '.join(predictors)}", development)
tables = [
    ordstat.describe(
        survey,
        by="sample",
        variables=["PID", *predictors],
        statistic=dict.fromkeys(predictors, "mean"),
        labels=labels,
    ),
    ordstat.table(
        fit, layout="inline", thresholds=True, labels=labels, title="The model"
    ),
    fit.validate(labels=labels),
    fit.validate(cities, labels=labels),
    fit.importance(labels=labels),
]
for number, table in enumerate(tables, start=1):
    print(table, end="\n\n")
    table.save(f"prediction_table{number}.docx")
    table.save(f"prediction_table{number}.tex")
for number, table in enumerate(tables[2:], start=1):
    table.plot().figure.savefig(f"prediction_figure{number}.png")
