"""Draw the pictures of docs/plots.md: `python docs/images/draw.py`."""

from pathlib import Path

from PIL import Image
from sklearn.datasets import load_breast_cancer, load_wine, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from separatrix import SVCCV, LogisticRegression, plot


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
