# FactorVAE (Kim and Mnih, 2018): a discriminator estimates the total correlation.
# Add --recipe paper for the published protocol.
method: factor-vae
gamma: 10  # the published sweep is 10 to 100
