"""Generalised linear models: logistic, Poisson, gamma and Tweedie regression.

A fit minimises the *objective*: half the weighted deviance, plus `ridge / 2` times the sum of the
squared slopes. `descent` does that for any model, by Newton's method or L-BFGS. `reweighting` does
it for single equations through the least-squares solver, which also gives ranks and standard
errors.

*Coefficients* here are (outputs, 1 + terms): the raw score at a fixed point amid the rows, and then
the slopes. A *raw score* is on the scale of the link, and includes the row's offset.
"""
