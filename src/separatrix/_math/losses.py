"""Losses of a linear model's score, accurate in both tails.

A two-class loss has one method, `derivatives(score, sign)`, where `sign` is the label as ±1. It returns
the value, the slope and the curvature with respect to the score. It takes arrays, and in compiled code
numbers or Vectors; there, a result that is not used costs nothing. Every loss has the infimum 0.

`dual_step` is for dual coordinate ascent. Each row has a slope of its own, and raising that slope by 1 lowers
the row's score by `q_ii`, the diagonal entry of the dual's Hessian. It returns a slope that agrees better with
the score which would result.

`slope_limits(target)` is the range of the slope, which is the domain of the loss's conjugate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, logit, ndtri

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import exp, fma, log, log1p, maximum, minimum, where

Derivatives = tuple[Any, Any, Any]
Loss = Any  # Any definition in this module or in `links`.


class Properties(NamedTuple):
    """What the Newton engine must know of a loss."""

    is_convex: bool
    # Whether it is the largest g (score - target) - epsilon |g| - width g² / 2 over the slopes g within its
    # limits, as the hinges are. Otherwise it is a negative log-likelihood.
    is_piecewise: bool
    has_dual_step: bool


_LIKELIHOOD = Properties(is_convex=True, is_piecewise=False, has_dual_step=True)
_PIECEWISE = Properties(is_convex=True, is_piecewise=True, has_dual_step=True)


def _opposite(sign: Any, cap: Any) -> tuple[Any, Any]:
    """The limits of a slope whose sign is not that of the label, and whose magnitude is at most `cap`."""
    return minimum(-sign * cap, 0.0), maximum(-sign * cap, 0.0)


@inlined
def _damped_step(derivatives: Derivatives, slope: float, q_ii: float) -> float:
    change = derivatives[1] - slope
    return slope + change / (1.0 + q_ii * (derivatives[2] + 0.5 * abs(change)))


class Logistic(NamedTuple):
    """-ln σ(margin), where margin = sign * score."""

    @property
    def properties(self) -> Properties:
        return _LIKELIHOOD

    def quantile(self, probability: float) -> float:
        return float(logit(probability))

    def slope_limits(self, sign: Any) -> tuple[Any, Any]:
        return _opposite(sign, 1.0)

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        margin = sign * score
        odds = exp(-abs(margin))
        likelier = 1.0 / (1.0 + odds)
        rarer = odds * likelier
        miss = where(margin < 0.0, likelier, rarer)
        return log1p(odds) + maximum(-margin, 0.0), -sign * miss, likelier * rarer

    @inlined
    def dual_step(self, score: float, sign: float, slope: float, q_ii: float) -> float:
        return _damped_step(self.derivatives(score, sign), slope, q_ii)


def _fit_mills_ratio() -> Array:
    """(x + 5) Φ(-x) / φ(x), for x ≥ 0, as a polynomial in (x - 5) / (x + 5), highest power first."""

    def scaled_ratio(t: Array) -> Array:
        x = 5 * (1 + t) / (1 - t)
        return (x + 5) * math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))

    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(200)
    return chebyshev.cheb2poly(chebyshev.chebfit(nodes, scaled_ratio(nodes), 22))[::-1].copy()


_MILLS_RATIO = _fit_mills_ratio()
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


class Probit(NamedTuple):
    """-ln Φ(margin)."""

    @property
    def properties(self) -> Properties:
        return _LIKELIHOOD

    def quantile(self, probability: float) -> float:
        return float(ndtri(probability))

    def slope_limits(self, sign: Any) -> tuple[Any, Any]:
        return _opposite(sign, math.inf)

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        margin = sign * score
        far = minimum(abs(margin), 1e150)
        shrink = 1.0 / (far + 5.0)
        t = (far - 5.0) * shrink
        series = t * _MILLS_RATIO[0] + _MILLS_RATIO[1]
        for power in range(2, len(_MILLS_RATIO)):
            series = fma(series, t, _MILLS_RATIO[power])
        ratio = series * shrink
        exponent = 0.5 * far * far
        density = _NORMAL_PEAK * exp(-exponent)
        tail = density * ratio
        wrong = margin < 0.0
        value = where(wrong, exponent - log(_NORMAL_PEAK * ratio), -log1p(-tail))
        hazard = where(wrong, 1.0, density) / where(wrong, ratio, 1.0 - tail)
        return value, -sign * hazard, where(margin < -1e5, 1.0, hazard * (hazard + margin))

    @inlined
    def dual_step(self, score: float, sign: float, slope: float, q_ii: float) -> float:
        return _damped_step(self.derivatives(score, sign), slope, q_ii)


_SMALL_RATE = 0.25
_SHORTFALL = np.array([(-1) ** power / math.factorial(power + 2) for power in range(11, -1, -1)])


class ComplementaryLogLog(NamedTuple):
    """The negative log-likelihood of P(y = 1) = 1 - exp(-rate), where rate = exp(score)."""

    @property
    def properties(self) -> Properties:
        return Properties(is_convex=True, is_piecewise=False, has_dual_step=False)

    def slope_limits(self, sign: Any) -> tuple[Any, Any]:
        return _opposite(sign, 1.0)[0], _opposite(sign, math.inf)[1]

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        rate = exp(minimum(score, 600.0))
        low = minimum(rate, _SMALL_RATE)
        high = maximum(rate, _SMALL_RATE)
        is_low = rate < _SMALL_RATE
        series = low * _SHORTFALL[0] + _SHORTFALL[1]
        for power in range(2, len(_SHORTFALL)):
            series = fma(series, low, _SHORTFALL[power])
        survival = where(rate < 700.0, exp(-minimum(rate, 700.0)), 0.0)
        # P(y = 1) / rate, and how far that is from 1.
        ratio = where(is_low, 1.0 - low * series, (1.0 - survival) / high)
        shortfall = where(is_low, low * series, 1.0 - ratio)
        hazard = survival / ratio
        value = -log1p(-where(is_low, shortfall, survival)) - where(is_low, score, 0.0)
        is_positive = sign > 0.0
        slope = where(is_positive, -hazard, rate)
        curvature = where(is_positive, hazard * shortfall / ratio, rate)
        return where(is_positive, value, rate), slope, curvature

    def quantile(self, probability: float) -> float:
        return math.log(-math.log1p(-probability))


class Hinge(NamedTuple):
    """max(0, threshold - margin). A threshold of 0 gives the perceptron's criterion."""

    threshold: float = 1.0

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        shortfall = self.threshold - sign * score
        return maximum(shortfall, 0.0), where(shortfall >= 0.0, -sign, 0.0), 0.0 * sign


# A row this near to a kink counts as curved. The optimum holds a row of huge values so close to its kink that
# rounding decides the side, and a Newton step that ignored the row would be stopped by it at once.
AT_KINK = 1e-12


@inlined
def _huberised(shortfall: Any, width: float, cap: float) -> Derivatives:
    """The largest α shortfall - width α² / 2 over 0 ≤ α ≤ cap, that α, and its derivative."""
    steepness = 1.0 / width
    alpha = minimum(maximum(shortfall * steepness, 0.0), cap)
    curvature = where((shortfall > -AT_KINK) & (shortfall < width * cap + AT_KINK), steepness, 0.0)
    return alpha * (shortfall - 0.5 * width * alpha), alpha, curvature


class SmoothHinge(NamedTuple):
    """The largest a (1 - margin) - width a² / 2 over 0 ≤ a ≤ cap.

    That is zero for margins above 1, then quadratic, and linear once the slope has reached `cap`.
    """

    width: float
    cap: float = 1.0

    @property
    def properties(self) -> Properties:
        return _PIECEWISE

    @property
    def epsilon(self) -> float:
        return 0.0

    def slope_limits(self, sign: Any) -> tuple[Any, Any]:
        return _opposite(sign, self.cap)

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        value, alpha, curvature = _huberised(1.0 - sign * score, self.width, self.cap)
        return value, -sign * alpha, curvature

    @inlined
    def dual_step(self, score: float, sign: float, slope: float, q_ii: float) -> float:
        return SmoothHinge(self.width + q_ii, self.cap).derivatives(score + q_ii * slope, sign)[1]


class EpsilonInsensitive(NamedTuple):
    """max(0, |score - target| - epsilon), for regression, rounded off over `width` as `SmoothHinge` is."""

    width: float
    cap: float
    epsilon: float

    @property
    def properties(self) -> Properties:
        return _PIECEWISE

    def slope_limits(self, target: Any) -> tuple[Any, Any]:
        return -self.cap, self.cap

    @inlined
    def derivatives(self, score: Any, target: Any) -> Derivatives:
        residual = score - target
        value, alpha, curvature = _huberised(abs(residual) - self.epsilon, self.width, self.cap)
        return value, where(residual < 0.0, -alpha, alpha), curvature

    @inlined
    def dual_step(self, score: float, target: float, slope: float, q_ii: float) -> float:
        wider = EpsilonInsensitive(self.width + q_ii, self.cap, self.epsilon)
        return wider.derivatives(score + q_ii * slope, target)[1]


NO_WIDTH = 1e-100  # The plain hinge, as far as floating point can tell.
SQUARED_HINGE = SmoothHinge(0.5, math.inf)


class Softmax(NamedTuple):
    """-ln softmax(scores)[label]."""

    @property
    def properties(self) -> Properties:
        return _LIKELIHOOD

    @inlined
    def of_row(self, scores: Array, label: int, slopes: Array) -> float:
        """The loss of one row's scores. Its derivatives with respect to them are written to `slopes`."""
        top = scores[0]
        rivals = 0.0
        for k in range(1, len(scores)):
            top = max(top, scores[k])
        for k in range(len(scores)):
            slopes[k] = exp(scores[k] - top)
            rivals += slopes[k] if k != label else 0.0
        own = slopes[label]
        slopes[label] = -rivals
        for k in range(len(scores)):
            slopes[k] /= own + rivals
        return top - scores[label] + log1p(rivals + (own - 1.0))

    @inlined
    def dual_step(self, scores: Array, label: int, slopes: Array, q_ii: float, out: Array) -> None:
        self.of_row(scores, label, out)
        curvature = 0.0
        for k in range(len(scores)):
            curvature = max(curvature, 1.5 * abs(out[k]) * (1.0 - abs(out[k])) + 0.5 * abs(out[k] - slopes[k]))
        for k in range(len(scores)):
            out[k] = slopes[k] + (out[k] - slopes[k]) / (1.0 + q_ii * curvature)


def logistic_loss(n_classes: int) -> Logistic | Softmax:
    return Logistic() if n_classes == 2 else Softmax()


class CrammerSinger(NamedTuple):
    """The largest lead of a rival class plus 1, or 0, rounded off over `width` as `SmoothHinge` is.

    It is the largest (p - e)·scores + (1 - p[label]) - width |p - e|² / 2 over distributions p, where e
    is certain of the label.
    """

    width: float

    @property
    def properties(self) -> Properties:
        return _PIECEWISE

    @property
    def epsilon(self) -> float:
        return 0.0

    @inlined
    def of_row(self, scores: Array, label: int, slopes: Array) -> float:
        top = 0.0
        for k in range(len(scores)):
            slopes[k] = -math.inf if k == label else 1.0 + scores[k] - scores[label]
            top = max(top, slopes[k])
        for k in range(len(scores)):
            slopes[k] -= top
        # Michelot's projection: rivals above a level share p in proportion to their heights. The level is
        # measured from the top, and the label is left out, so that no digits are lost at any width.
        level = -min(top, self.width)
        previous = 0
        for _ in range(len(scores)):
            total = 0.0
            count = 0
            for k in range(len(scores)):
                total += slopes[k] if slopes[k] > level else 0.0
                count += slopes[k] > level
            if count == previous or not count:
                break
            level = max((total - top) / (count + 1), (total - self.width) / count)
            previous = count
        value = rivals = 0.0
        for k in range(len(scores)):
            share = max(slopes[k] - level, 0.0) / self.width
            value += share * (1.0 + scores[k] - scores[label] - 0.5 * self.width * share)
            slopes[k] = share
            rivals = rivals + share
        slopes[label] = -rivals
        return value - 0.5 * self.width * rivals * rivals

    @inlined
    def dual_step(self, scores: Array, label: int, slopes: Array, q_ii: float, out: Array) -> None:
        for k in range(len(scores)):
            scores[k] += q_ii * slopes[k]
        CrammerSinger(self.width + q_ii).of_row(scores, label, out)
