"""How far points are ahead of a frontier."""

import numpy as np

_FEW_PAIRS = 20_000


def lead_over(points: np.ndarray, front: np.ndarray) -> np.ndarray:
    """By how much each point would have to worsen in every objective for the front to match it."""
    if points.shape[1] == 2 and len(points) * len(front) > _FEW_PAIRS:
        return _in_a_plane(points, front)
    excess = front[:, 0, None] - points[:, 0]
    for objective in range(1, points.shape[1]):
        np.maximum(excess, front[:, objective, None] - points[:, objective], out=excess)
    return excess.min(axis=0)


def _in_a_plane(points: np.ndarray, front: np.ndarray) -> np.ndarray:
    """Along a staircase one excess rises as the other falls, so the least lies beside where they cross."""
    across, up = front[np.argsort(front[:, 0], kind="stable")].T
    up = np.minimum.accumulate(up)
    crossing = np.searchsorted(across - up, points[:, 0] - points[:, 1])
    beside = np.clip(crossing + np.arange(-2, 2)[:, None], 0, len(across) - 1)
    return np.maximum(across[beside] - points[:, 0], up[beside] - points[:, 1]).min(axis=0)
