# Ada-GVAE (Locatello et al., 2020): learns from pairs that share most of their factors.
# Add --recipe paper for the published protocol.
method: ada-gvae
beta: 4
changes: 1  # how many factors may differ within a pair
# pairs: pairs.csv  # two columns of ids, for data without labels
