"""What changes in the course of a run. Everything here is a share of the run's length."""

import numpy as np

from disvae_cli.config.training import Config

LR_RISE_STEPS, LR_FALL_SHARE = 100, 0.3
LATE_FROM, LATE_PACE = 0.35, 5


def controls(config: Config, steps: np.ndarray) -> dict[str, np.ndarray]:
    """For updates numbered from 0."""
    progress = steps / config.steps
    lr, warmth = np.full(len(steps), config.lr), np.ones(len(steps))
    if config.lr_schedule == "trapezoid":
        rise = (steps + 1) / min(LR_RISE_STEPS, config.steps / 10)
        lr *= np.minimum(1, np.minimum(rise, (1 - progress) / LR_FALL_SHARE))
    if full_at := int(config.warm_up * config.steps):
        warmth = np.clip(2 * steps / full_at - 1, 0, 1)  # off for the first half of the warm-up, then rising
    controls = {"lr": lr, "late_lr": LATE_PACE * lr * (progress >= LATE_FROM), "progress": progress, "warmth": warmth}
    controls["anneal"] = np.minimum(1, progress / config.warm_up) if config.warm_up else np.ones(len(steps))
    return {name: values.astype(np.float32) for name, values in controls.items()}
