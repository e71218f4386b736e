# How beta trades reconstruction for disentanglement.
#   disvae sweep --config sample_configs/sweep_beta.yaml --out sweeps/beta
data: sprites
method: beta-vae
beta: [1, 4, 16]
seeds: 5
metrics: [mig, dci, reconstruction]
