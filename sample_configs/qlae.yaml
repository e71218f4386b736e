# QLAE (Hsu et al., 2023): an autoencoder with quantised latents and strong weight decay.
# Add --recipe paper for the published protocol.
method: qlae
latents: 10  # the paper takes twice the number of factors
# levels: 32  # the default; 10 with --recipe paper
weight_decay: 0.1  # as for Shapes3D in the paper
