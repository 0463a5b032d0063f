"""Queue order: the label that would settle the most doubt comes first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from memory.opinion import Model, lead

ATTACK_BONUS = 0.5
# Only the head of the queue is read before the next label reorders it.
POOL, _PLANNED = 1500, 40
_MAX_DOUBLINGS = 30


@dataclass(frozen=True)
class Open:
    """An unlabelled item. All gain from a label; only those in the queue can get one."""

    row: int
    cases: int
    queued: bool
    days_waited: float = 0.0
    escalated: bool = False
    """It stands as an attack, whatever memory thinks."""


def rank(model: Model, items: Sequence[Open]) -> list[int]:
    """The rows of the queued items, best first."""
    rows = np.array([item.row for item in items], dtype=np.intp)
    queued = np.array([item.queued for item in items], dtype=bool)
    size = 1 + np.log([item.cases for item in items])
    verdict, margin = lead(model.scores[rows])
    # Priority doubles with each day of waiting, so that no case waits for ever.
    urgency = 2.0 ** np.minimum([item.days_waited for item in items], _MAX_DOUBLINGS)
    urgency *= 1 + ATTACK_BONUS * (verdict > 0)
    rough = np.lexsort((-urgency * size * ndtr(-2 * margin), ~queued))
    pool, rest = rough[:POOL], rough[POOL:]

    covariance = model.covariance(rows[pool])
    spread = np.sqrt(np.diag(covariance) + model.noise)
    doubt = ndtr(-margin[pool] / spread)
    at_stake = doubt * size[pool] / spread**2
    # A label is of most use where the verdict that stands is likely to be wrong.
    overruled = np.array([item.escalated for item in items])[pool] & (verdict[pool] == 0)
    wrong = np.where(overruled, 1 - doubt, doubt)
    waiting = queued[pool].copy()
    order: list[int] = []
    variance, settles = spread**2, at_stake @ covariance**2
    # Each planned label takes one outer product off the covariance. Keeping the factors apart
    # makes a step one matrix-vector product.
    factors = np.zeros((0, len(pool)))
    while waiting.any():
        value = (wrong * urgency[pool] * settles / variance).astype(np.float32)
        best_first = np.argsort(-value, kind="stable")
        best_first = best_first[waiting[best_first]]
        if len(order) == _PLANNED:
            order += best_first.tolist()
            break
        order.append(best := int(best_first[0]))
        waiting[best] = False
        # Count that label as given: its look-alikes drop back, which brings variety.
        told = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variance[best])
        weighted = at_stake * told
        shared = weighted @ covariance - (factors @ weighted) @ factors
        settles = settles - 2 * told * shared + told**2 * (weighted @ told)
        variance, factors = variance - told**2, np.vstack([factors, told])
    return [int(row) for row in (*rows[pool[order]], *rows[rest[queued[rest]]])]
