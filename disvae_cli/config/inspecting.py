"""The options of the commands that look inside a run."""

from disvae_cli.config.option import Option

_SEED = Option(int, None, "Seed for the random choices.", low=0, high=2**32 - 1)

ENCODE_OPTIONS = {
    "limit": Option(int, None, "Encode only this many items, taken at random and kept in input order.", low=1),
    "seed": _SEED,
}
DECODE_OPTIONS = {
    "count": Option(
        int,
        None,
        "How many to decode: prior samples (64), random items to reconstruct (32), or a file's first codes (all).",
        low=1,
        high=10**7,
    ),
    "seed": _SEED,
}
TRAVERSE_OPTIONS = {
    "latents": Option(tuple, (), "Which latents, such as 3,0,7, or all. Default: the active ones, by falling KL."),
    "steps": Option(
        int, None, "How many values each latent takes. Default: 9; 8 round a circle; 20 in a GIF.", low=2, high=256
    ),
    "range": Option(tuple, (), "The values to sweep, such as -3,3. Default: what the data covers.", metavar="LOW,HIGH"),
    "items": Option(tuple, (), "Start from these items, by id or row number. Default: a typical item."),
    "real": Option(bool, False, "Show real items along each latent, as alike as can be in the others."),
    "count": Option(int, None, "How many items to start from. Default: 1, and 5 in a GIF.", low=1, high=64),
    "seed": Option(int, None, "Start from random items, chosen with this seed.", low=0, high=2**32 - 1),
}
