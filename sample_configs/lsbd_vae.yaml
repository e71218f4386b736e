# LSBD-VAE (Tonnaer et al., 2022): one circle for each factor, turned by known transformations.
# Add --recipe paper for the published protocol.
method: lsbd-vae
data: arrow  # or square
equivariance: 100
labelled: 1.0  # the share of items whose transformations are known
