"""What is compared, and by which figures. `--help` reads this, so it imports nothing heavy."""

from separatrix._workflow.model_names import MODELS

CONTENDERS = [name for name in MODELS if name != "nu-svm"]  # Tuned, that is the same model as svm.
MEASURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
}
BASELINE = "majority class"
