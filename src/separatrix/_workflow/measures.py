"""What is compared, and by which figures. `--help` reads this, so it imports nothing heavy."""

from separatrix._workflow.model_names import MODELS

# Tuned, nu-svm is the same model as svm. No measure here rewards the near misses that ordinal aims for.
CONTENDERS = [name for name in MODELS if name not in ("nu-svm", "ordinal")]
WITH_PROBABILITIES = ["logistic", "probit", "lda", "naive-bayes", "qda", "svm"]  # The simplest to explain first.
MEASURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
}
FIGURES = {  # Those of `evaluate`.
    **MEASURES,
    "brier": "Brier score",
    "average_precision": "Average precision",
    "ks": "Kolmogorov–Smirnov",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "expected_cost": "Expected cost per row",
}
BASELINE = "majority class"
