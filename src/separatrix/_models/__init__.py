"""Estimators: validate, pose the problem, publish the answer."""
