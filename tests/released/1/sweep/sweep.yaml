beta: [0.2]
data: [/tmp/disvae-released/table.csv]
latents: [3]
steps: [50]
seeds: 2
metrics: [mig]
