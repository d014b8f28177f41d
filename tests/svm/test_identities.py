"""The identities of the theory, and agreement with LIBSVM."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from scipy.optimize import minimize
from svm.oracle import blobs, dense, gram, one_hot

from separatrix import SVC, LinearSVC, NuSVC


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("name", "kernel"), [("SVC", "rbf"), ("SVC", "linear"), ("NuSVC", "rbf")])
def test_the_attributes_and_outputs_are_libsvms(name, kernel, container, classes):
    X, y = blobs(160, 4, classes, seed=2)
    X, labels = container(X), np.array(list("dbca"))[y]
    options = {"kernel": kernel} | ({"nu": 0.4} if name == "NuSVC" else {"class_weight": {"b": 2.0}})
    ours = {"SVC": SVC, "NuSVC": NuSVC}[name](**options).fit(X, labels)
    theirs = getattr(sklearn.svm, name)(tol=1e-6, **options).fit(X, labels)
    for attribute in "classes_", "support_", "n_support_", "shape_fit_", "class_weight_":
        np.testing.assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    for attribute in "support_vectors_", "dual_coef_", "intercept_", *["coef_"] * (kernel == "linear"):
        assert sp.issparse(getattr(ours, attribute)) == sp.issparse(getattr(theirs, attribute))
        np.testing.assert_allclose(dense(getattr(ours, attribute)), dense(getattr(theirs, attribute)), atol=2e-3)
    queries = container(blobs(300, 4, seed=1)[0])
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    for shape in "ovr", "ovo":
        ours.decision_function_shape = theirs.decision_function_shape = shape
        np.testing.assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4)


def test_refitting_on_the_support_vectors_gives_the_same_model():
    X, y = blobs(200, 4)
    whole = SVC(gamma=0.3).fit(X, y)
    again = SVC(gamma=0.3).fit(X[whole.support_], y[whole.support_])
    np.testing.assert_allclose(again.decision_function(X), whole.decision_function(X), atol=1e-9)


def test_with_no_free_support_vector_the_intercept_is_the_midpoint_of_its_interval():
    model = SVC(kernel="linear", C=0.01).fit([[0.0], [1.0], [4.0], [9.0]], [0, 0, 1, 1])
    assert model.coef_[0, 0] == pytest.approx(0.12)
    assert model.intercept_[0] == pytest.approx((-1 + (1 - 9 * 0.12)) / 2)


def test_the_polynomial_kernel_is_the_linear_kernel_on_its_feature_map():
    X, y = blobs(120, 3)
    augmented = np.column_stack([X, np.ones(len(X))])
    features = np.einsum("ni,nj->nij", augmented, augmented).reshape(len(X), -1)
    poly = SVC(kernel="poly", degree=2, gamma=1, coef0=1).fit(X, y)
    linear = SVC(kernel="linear").fit(features, y)
    np.testing.assert_allclose(poly.decision_function(X), linear.decision_function(features), atol=1e-8)


def test_the_linear_kernel_is_the_linear_svm_with_the_hinge_loss():
    X, y = blobs(120, 3)
    kernel, primal = SVC(kernel="linear").fit(X, y), LinearSVC(loss="hinge").fit(X, y)
    np.testing.assert_allclose(kernel.decision_function(X), primal.decision_function(X), atol=1e-5)
    np.testing.assert_allclose(kernel.distance(X), primal.distance(X), atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_nu_svm_whose_margin_is_not_unique_still_reaches_the_objective_of_libsvm(seed):
    rng, nu = np.random.default_rng(seed), 0.8
    y = np.arange(10) % 2
    X = rng.normal(size=(10, 2)) + y[:, None]

    def objective(model):
        margin = nu * len(y) / np.abs(model.dual_coef_).sum()
        errors = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
        return np.sum((margin * model.coef_) ** 2) / 2 + margin * (errors - nu * len(y))

    theirs = objective(sklearn.svm.NuSVC(nu=nu, kernel="linear", tol=1e-9).fit(X, y))
    assert theirs - 1e-5 < objective(NuSVC(nu=nu, kernel="linear").fit(X, y)) <= theirs + 1e-9


def test_the_nu_svm_is_the_svm_whose_c_is_its_largest_coefficient():
    X, y = blobs(200, 4)
    nu = NuSVC(nu=0.6).fit(X, y)
    same = SVC(C=np.abs(nu.dual_coef_).max()).fit(X, y)
    np.testing.assert_allclose(nu.decision_function(X), same.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_hard_margin_is_half_the_distance_between_the_hulls(kernel):
    X, _ = blobs(30, 2)
    y = X[:, 0] > 0
    X[y, 0] += 0.5
    model = SVC(kernel=kernel, C=np.inf).fit(X, y)
    signs = np.where(y, 1.0, -1.0)
    Q = np.outer(signs, signs) * gram(model, X, X)
    hulls = minimize(
        lambda mix: (mix @ Q @ mix, 2 * Q @ mix),
        np.where(y, 1 / y.sum(), 1 / (~y).sum()),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(y),
        constraints={"type": "eq", "fun": lambda mix: [mix[y].sum() - 1, mix[~y].sum() - 1]},
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert model.margin_ == pytest.approx(hulls.fun**0.5 / 2, rel=1e-5)
    assert model.margin_ == pytest.approx(np.abs(model.dual_coef_).sum() ** -0.5, rel=1e-6)
    assert (signs * model.distance(X)).min() == pytest.approx(model.margin_)


@pytest.mark.parametrize(("data", "kernel"), [(blobs(80, 2), "linear"), (blobs(80, 2), "poly"), (one_hot(900), "rbf")])
def test_a_hard_margin_on_inseparable_classes_is_refused(data, kernel):
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(*data)


def test_moving_by_the_distance_lands_on_the_nearest_boundary_of_the_winner():
    X, y = blobs(90, 3, 3)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    signed = model.decision_function(X) / np.linalg.norm(model.coef_, axis=1)
    for_class = [signed[:, [0, 1]], signed[:, [0, 2]] * [-1, 1], -signed[:, [1, 2]]]
    np.testing.assert_allclose(model.distance(X), np.choose(model.predict(X), np.min(for_class, axis=2)))
