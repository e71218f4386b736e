# Ada-ML-VAE (Locatello et al., 2020): as Ada-GVAE, but shared posteriors are multiplied.
# Add --recipe paper for the published protocol.
method: ada-mlvae
beta: 4
changes: 1  # how many factors may differ within a pair
