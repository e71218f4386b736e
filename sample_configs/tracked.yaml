# When in a run do the latents come apart? `disvae report` plots the scores.
method: beta-vae
evaluate_every: 250
track: [mig, explained]
# tensorboard: true  # with the tensorboard extra
