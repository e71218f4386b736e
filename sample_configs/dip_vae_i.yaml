# DIP-VAE-I (Kumar et al., 2018): pulls the covariance of the means towards the identity.
# Add --recipe paper for the published protocol.
method: dip-vae-i
lambda_od: 10  # the published sweep is 1 to 50; lambda_d follows it
