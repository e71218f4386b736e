# Do better separated latents need fewer labels, and predict more fairly (Locatello et al., 2019)? See correlations.pdf.
#   disvae sweep --config sample_configs/sweep_downstream.yaml --out sweeps/downstream
data: scenes
beta: [1, 4, 16]
steps: 3000
seeds: 5
metrics: [mig, mig_sup, dcimig, dci, downstream, efficiency, unfairness]
summary: mean
