"""Many runs: their plan, the workers, and the choice among them. Only the workers import torch."""
