"""What a caller learns of a run while it trains."""

from dataclasses import dataclass

from disvae_cli.runs.run import Run


@dataclass(frozen=True)
class Status:
    """How a run is going."""

    step: int
    steps: int
    terms: dict[str, float]  # recent means
    active_latents: int | None  # that carry KL, where the method has one
    steps_per_second: float


class Interrupted(KeyboardInterrupt):
    """Training was stopped by Ctrl-C or SIGTERM, and has saved."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Stopped at step {run.step:,}, and saved to {run.path}.")
        self.run = run
