"""Write the table in combinations.md from the refusals in ordstat/analysis/capabilities.py.

Run ``python docs/make_combinations.py`` after changing those.
"""

from pathlib import Path

import pandas as pd

from ordstat.analysis.capabilities import features_of_model, refusals
from ordstat.formula.terms import read_formula
from ordstat.models import Cumulative
from ordstat.models.registry import as_model

PAGE = Path(__file__).with_name("combinations.md")
MODELS = {
    "Adjacent, sequential": "adjacent",
    "Multinomial": "multinomial",
    "Firth": Cumulative(firth=True),
    "Ridge": Cumulative(penalty=1),
    "Lasso": Cumulative(penalty=1, l1_ratio=1),
    "mord": "all_threshold",
    "Learners": "gp",
}
FEATURES = {
    "Nominal": ["nominal"],
    "Scale": ["scale"],
    "Smooths": ["smooth"],
    "Weights": ["weights", "repeated rows"],
    "Sampling weights": ["sampling weights"],
    "Clusters": ["clusters", "robust"],
    "Survey": ["survey"],
    "Imputation": ["impute"],
    "Completed tables": ["pooled", "tables", "imputed"],
    "Random terms": ["random"],
    "Ranges": ["ranges"],
    "Transitions": ["transitions", "clusters", "robust"],
    "Partitions": ["partitions"],
    "Evaluation": ["evaluation"],
}


def answer(model, features):
    model = as_model(model)
    formula = read_formula("y ~ x", pd.DataFrame(columns=["y", "x"]), {})
    present = features_of_model(model, formula) | dict.fromkeys(features, "")
    return "No" if any(True for _ in refusals(present, model)) else "Yes"


def table():
    rows = [["", *FEATURES]]
    for name, model in MODELS.items():
        rows.append([name, *(answer(model, each) for each in FEATURES.values())])
    for place, name in enumerate(list(FEATURES)[:-1], start=1):
        later = list(FEATURES.values())[place:]
        answers = [answer("logit", FEATURES[name] + each) for each in later]
        rows.append([name, *[""] * place, *answers])
    header, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *lines])


if __name__ == "__main__":
    paragraphs = PAGE.read_text(encoding="utf-8").split("\n\n")
    paragraphs[2] = table()
    PAGE.write_text("\n\n".join(paragraphs), encoding="utf-8")
