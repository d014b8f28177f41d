"""The dual engine: one quadratic programme for every kernel SVM. docs/architecture.md walks through a fit."""
