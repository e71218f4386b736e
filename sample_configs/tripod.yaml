# Tripod (Hsu et al., 2024): quantised latents, kept independent and from interacting in the decoder.
# Add --recipe paper for the published losses and schedule.
method: tripod
# levels: 32  # the default; 12 with --recipe paper
lambda_m: 1e-4  # the paper tunes both weights for each data set, from 1e-10 to 1e-2
