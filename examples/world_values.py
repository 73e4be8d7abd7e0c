"""Views on poverty in four countries: proportional odds fails, and is repaired.

Needs `pip install "ordstat[rdatasets]"`. Writes world_values.md and world_values.png.
"""

import ordstat

wvs = ordstat.datasets.load("wvs")
fit = ordstat.fit("poverty ~ country * (gender + religion + degree + age)", wvs)
print(fit.anova())
print(fit.brant())

# Country has by far the largest statistic, so it gets its own thresholds.
partial = fit.update(nominal="~ country")
print(fit.anova(partial))
print(partial.brant())
print(partial.margins("age", by="country"))

models = {"Proportional odds": fit, "Partial": partial}
print(ordstat.compare(models).summary())
table = ordstat.table(models, title="Government action on poverty")
print(table)
table.save("world_values.md")
panels = partial.plot_effect("age", by="country")
panels[0].figure.savefig("world_values.png")
