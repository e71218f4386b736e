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
    "items": Option(tuple, (), "Reconstruct these items, by id or row number."),
    "set": Option(tuple, (), "Give latents or covariates these values.", metavar="NAME=VALUE,..."),
    "between": Option(int, None, "Go from each of --items to the next, in this many steps.", low=2, high=256),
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
NEIGHBOUR_OPTIONS = {
    "items": Option(tuple, (), "Search for items like these, by id or row number."),
    "latents": Option(tuple, (), "Compare only these latents. Default: the active ones, without the pose."),
    "count": Option(int, None, "How many neighbours for each. Default: 8.", low=1, high=10_000),
}
OUTLIER_OPTIONS = {"count": Option(int, None, "How many of the oddest. Default: all; 64 on a sheet.", low=1)}
