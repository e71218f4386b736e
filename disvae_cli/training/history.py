"""The training curves: every logged number, averaged over windows of steps."""

from collections.abc import Mapping

import numpy as np

POINTS = 500


def by_name(names: list[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """Split the last axis by name. The per-latent numbers stay together."""
    labels = np.array(names)
    named = {name: values[..., labels == name] for name in dict.fromkeys(names)}
    return {name: part if name.endswith("per_latent") else part[..., 0] for name, part in named.items()}


class History:
    def __init__(self, total_steps: int, stored: Mapping[str, np.ndarray]) -> None:
        """Continue the curves that `arrays` gave, if any."""
        self._window, self._stored = max(1, total_steps // POINTS), stored
        self._steps: list[int] = stored["step"].tolist() if stored else []
        self._rows: list[np.ndarray] = []
        self._names: list[str] = []

    def add(self, step: int, names: list[str], values: np.ndarray) -> None:
        """Record the numbers of the update that brought the run to `step`."""
        if not self._names:
            self._names = names
            if self._stored:
                self._rows = list(np.column_stack([self._stored[name] for name in dict.fromkeys(names)]))
        if not self._steps or self._steps[-1] % self._window == 0:
            self._steps.append(step)
            self._rows.append(values.astype(np.float64))
        else:
            # A running mean, so that a checkpoint inside a window loses nothing.
            self._steps[-1] = step
            self._rows[-1] += (values - self._rows[-1]) / (step - (self._steps[-2] if len(self._steps) > 1 else 0))

    def recent(self) -> dict[str, np.ndarray]:
        return by_name(self._names, np.mean(self._rows[-2:], 0))

    def arrays(self) -> dict[str, np.ndarray]:
        if not self._names:
            return dict(self._stored)
        return {"step": np.array(self._steps), **by_name(self._names, np.array(self._rows))}
