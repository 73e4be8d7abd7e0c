"""Party identification of 944 voters: a summary, then intervals for five of them."""

import ordstat

anes = ordstat.datasets.load("anes")
fit = ordstat.fit("PID ~ selfLR + age + educ + income", anes)
print(fit.summary())
print()
print(fit.predict(anes.head()))
