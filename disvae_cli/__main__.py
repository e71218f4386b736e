"""Serves `python -m disvae_cli` and `torchrun -m disvae_cli`."""

from disvae_cli.cli.app import main

if __name__ == "__main__":
    main()
