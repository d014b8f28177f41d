"""Draw the pictures of the manual: `python docs/images/draw.py`."""

import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_wine, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from separatrix import SVCCV, LogisticRegression, RidgeClassifier, plot


def save(ax, name):
    path = Path(__file__).with_name(f"{name}.png")
    ax.figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)  # A third of the size.


X, y = make_moons(200, noise=0.22, random_state=0)
search = SVCCV(Cs=[1, 5, 25, 125]).fit(X, y)
save(plot.decision_regions(search, X, y), "regions")
save(plot.tuning_surface(search), "tuning")

wine = load_wine()
save(plot.fisher_projection(wine.data, wine.target_names[wine.target]), "fisher")

cancer = load_breast_cancer(as_frame=True)
X, y = cancer.data.iloc[:, :10], cancer.target_names[cancer.target]
save(plot.coefficients(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), X, y), "coefficients")


def blank(**labels):
    ax = Figure((5, 3.6), layout="constrained").subplots(subplot_kw=labels)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


ax, m = blank(xlabel="margin", ylabel="loss", ylim=(-0.05, 3)), np.linspace(-2, 2.5, 901)
short = np.maximum(1 - m, 0)
ax.plot(m, m < 0, color="grey", label="0–1")
ax.plot(m, short, label="hinge")
ax.plot(m, short**2, label="squared hinge")
ax.plot(m, np.where(short < 0.5, short**2, short - 0.25), label="smoothed hinge, 0.5")
ax.plot(m, np.logaddexp(0, -m), label="logistic")
ax.legend(frameon=False)
save(ax, "losses")

rng, y = np.random.default_rng(0), np.repeat([0, 1, 1], [60, 60, 30])
X = (
    np.repeat([[-1, 1], [1, -1], [9, -5]], [60, 60, 30], axis=0)
    + rng.normal(size=(150, 1))
    + rng.normal(0, 0.4, (150, 2))
)
ax = blank(xlim=(-5, 12), ylim=(-8, 5))
ax.scatter(*X.T, s=10, c=np.array(["C0", "C1"])[y])
for name, model, style in ("least squares", RidgeClassifier(alpha=0), "-"), ("logistic", LogisticRegression(), "--"):
    (a, b), ends = model.fit(X, y).coef_.ravel(), np.array([-5, 12])
    ax.plot(ends, -(a * ends + model.intercept_) / b, "k" + style, label=name)
ax.legend(frameon=False)
save(ax, "dragging")

y = np.repeat([0, 1, 2], 100)
X, ends = 6.0 * y[:, None] + rng.normal(size=(300, 1)), np.array([[-3], [15]])
ax = blank(xlabel="x", ylabel="output")
ax.plot(ends, RidgeClassifier().fit(X, y).decision_function(ends), label=["class 0", "class 1", "class 2"])
ax.scatter(X, np.full(len(y), -2), marker="|", c=np.array(["C0", "C1", "C2"])[y])
ax.legend(frameon=False, loc="upper center")
save(ax, "masking")

guide = (Path(__file__).parent.parent / "odds-ratios.md").read_text("utf-8")
names = {}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)), names)
save(names["ax"], "odds-ratios")
