# Are combinations that training never saw reconstructed worse (Montero et al., 2021; Schott et al., 2022)?
#   disvae sweep --config sample_configs/sweep_withheld.yaml --out sweeps/withheld
data: sprites
withhold: [none, shape=square and posX>50%]
steps: 1000
seeds: 3
metrics: [mig]
