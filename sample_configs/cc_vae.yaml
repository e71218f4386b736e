# Controlled capacity (Burgess et al., 2018): reconstruction + gamma |KL - C|.
# Add --recipe paper for the published protocol.
method: cc-vae
capacity: 25  # nats; C rises to this over the first third of the run
# gamma: 10  # the default; 1000 with --recipe paper. Raise it if the KL stays above the capacity.
