# beta-TCVAE (Chen et al., 2018): only the total correlation within the KL is weighted.
# Add --recipe paper for the published protocol.
method: beta-tcvae
beta: 6  # the published sweep is 1 to 10
batch_size: 64  # the estimate compares the items of a batch, so a larger one is more accurate
