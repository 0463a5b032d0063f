"""Lets a workspace's labels choose how much each part of the kernel counts, and their own noise."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from memory.features import Features, Floats, Rows, Weights

PRIOR_NOISE = 0.1
# A weight's logarithm has a standard normal prior around its start, cut off at this distance.
_FURTHEST = 3
_MAX_LABELS, _MAX_STEPS = 400, 15


def choose_weights(features: Features, rows: Rows, residual: Floats) -> tuple[Weights, float]:
    """The most probable weights and label noise, by the marginal likelihood and the prior.

    See Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4.1.
    """
    prior, rows, residual = features.prior(), rows[:_MAX_LABELS], residual[:_MAX_LABELS]
    if not residual.any():
        return prior, PRIOR_NOISE
    identity = np.eye(len(rows))
    parts = np.stack([*(features.likeness(part, rows, rows) for part in prior), identity])
    start = np.array([*prior.values(), PRIOR_NOISE])

    def loss(moves: Floats) -> tuple[float, Floats]:
        weights = start * np.exp(moves)
        factor = cho_factor(np.tensordot(weights, parts, 1))
        inverse = cho_solve(factor, identity)
        coefficients = inverse @ residual
        # The kernel's overall scale is taken at its best, which leaves only the proportions.
        misfit = np.sum(residual * coefficients)
        value = len(rows) / 2 * np.log(misfit) + np.log(np.diag(factor[0])).sum()
        slope = np.tensordot(parts, inverse - len(rows) / misfit * coefficients @ coefficients.T)
        return value + moves @ moves / 2, weights * slope / 2 + moves

    found = minimize(
        loss,
        np.zeros(len(start)),
        jac=True,
        bounds=[(-_FURTHEST, _FURTHEST)] * len(start),
        options={"maxiter": _MAX_STEPS, "ftol": 1e-4},
    )
    # Rounded, so that processors that add in another order still agree.
    *weights, noise = (start * np.exp(found.x.round(2))).tolist()
    return dict(zip(prior, weights, strict=True)), noise
