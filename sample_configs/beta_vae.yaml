# beta-VAE (Higgins et al., 2017): reconstruction + beta KL.
# Add --recipe paper for the published protocol.
method: beta-vae
beta: 4  # higher uses fewer latents and draws less sharply; the published sweep is 1 to 16
latents: 10
