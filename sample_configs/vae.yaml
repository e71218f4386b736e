# The plain VAE (Kingma and Welling, 2014): reconstruction + KL.
# Add --recipe paper for the published protocol.
method: vae
latents: 10
