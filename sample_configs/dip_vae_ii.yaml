# DIP-VAE-II (Kumar et al., 2018): pulls the covariance of the samples towards the identity.
# Add --recipe paper for the published protocol.
method: dip-vae-ii
lambda_od: 10  # the published sweep is 1 to 50; lambda_d follows it
