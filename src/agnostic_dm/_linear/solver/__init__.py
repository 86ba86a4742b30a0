"""The least-squares solver.

It works on a *stack*: m problems of one shape. Shapes in this folder count n rows, p columns,
k targets and q unknowns, which is p, or p + 1 with an intercept.
"""
