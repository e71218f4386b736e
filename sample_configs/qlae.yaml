# QLAE (Hsu et al., 2023): an autoencoder with quantised latents and strong weight decay.
# Add --recipe paper for the published protocol.
method: qlae
latents: 10  # the paper takes twice the number of factors
levels: 10
# weight_decay: 1  # the default, for a short run; 0.1 with --recipe paper, as for Shapes3D there
