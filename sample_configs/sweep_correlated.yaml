# Do factors that go together in training come to share latents (Träuble et al., 2021)?
#   disvae sweep --config sample_configs/sweep_correlated.yaml --out sweeps/correlated
data: sprites
correlate: [none, scale~posX=0.9]
steps: 1000
seeds: 3
metrics: [mig, dci, unfairness]
