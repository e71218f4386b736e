# QLAE (Hsu et al., 2023): an autoencoder with quantised latents and strong weight decay.
# Add --recipe paper for the published protocol.
method: qlae
latents: 10  # the paper takes twice the number of factors
levels: 10
weight_decay: 0.1  # the paper has 0.1 for Shapes3D and 0.001 for MPI3D
