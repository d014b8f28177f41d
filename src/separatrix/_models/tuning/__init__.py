"""Estimators that choose their own parameters by cross-validation."""
