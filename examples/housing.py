"""Satisfaction with housing, from a table of counts: checks, and a scale effect.

Writes housing.html and housing.png.
"""

import ordstat

housing = ordstat.datasets.load("housing")
fit = ordstat.fit("Sat ~ Infl + Type + Cont", housing, weights="Freq")
print(fit.summary())
print(fit.goodness_of_fit())
print(fit.brant())
print(fit.scale_test())

scaled = fit.update(scale="~ Cont")
robust = fit.robust()
print(robust.wald_test({"High against medium": "Infl[T.High] = Infl[T.Medium]"}))
print(fit.margins("Cont"))

labels = {"Infl": "Influence", "Type": "Housing", "Cont": "Contact"}
models = {"Logit": fit, "Robust errors": robust, "Scale effect": scaled}
table = ordstat.table(models, uncertainty="std_error", labels=labels)
print(table)
table.save("housing.html")
panels = scaled.plot_effect("Infl", by="Cont", kind="stacked", labels=labels)
panels[0].figure.savefig("housing.png")
