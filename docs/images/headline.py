"""Draw the README's chart from the pages of figures: `python docs/images/headline.py`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
# Each bar is a page, and which of its lines with a mean.
BARS = {
    "Kernel SVM, text embeddings": ("kernel-heavy", 0),
    "Kernel SVM, generated embeddings": ("kernel-heavy", 2),
    "Kernel SVM, largest tables": ("kernel-heavy", 4),
    "Kernel SVM, real tables": ("kernel-svm", 0),
    "Kernel SVM, other tables": ("kernel-svm", 2),
    "Kernel SVM, grid search": ("tuning", 0),
    "Softmax, text embeddings": ("linear-heavy", 0),
    "Softmax, generated embeddings": ("linear-heavy", 1),
    "Logistic and softmax": ("linear", 0),
    "Logistic, L1": ("linear", 4),
    "Logistic, path of C": ("tuning", 1),
    "Logistic with summary": ("inference", 0),
    "Probit": ("linear", 3),
    "Linear SVM, squared hinge": ("linear", 1),
    "Linear SVM, hinge": ("linear", 2),
    "Closed-form models": ("closed-form", 0),
    "Online models": ("online", 0),
}


def speed_ups(page, line):
    text = (HERE.parent / "figures" / f"{page}.md").read_text("utf-8")
    return [float(ratio) for ratio in re.findall(r"geometric mean ([\d.]+)×, least ([\d.]+)×", text)[line]]


means, least = zip(*(speed_ups(*source) for source in BARS.values()), strict=True)
figure, ax = plt.subplots(figsize=(7.5, 5.4), layout="constrained")
ax.bar_label(ax.barh(list(BARS), means, color="#3b7dbf", label="Geometric mean"), fmt="%.1f×", padding=3)
ax.plot(least, list(BARS), "|", color="black", markersize=11, label="Worst table")
ax.set(xlabel="Times faster to fit than the fastest peer", xlim=(0, 1.12 * max(means)), ylim=(len(BARS) - 0.4, -0.6))
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, loc="lower right")
figure.savefig(HERE / "speed.png", dpi=100)
