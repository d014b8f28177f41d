"""Model formulas, such as "ill ~ bs(age, df=4) + smokes * town".

formulaic expands a formula into terms and decides how each is coded. Fitting turns those into plain
data (`design.py`), which is all that a model file holds and all that prediction needs. Nothing is
ever passed to `eval`.
"""
