# Four methods side by side. Each option applies only to the methods that have it.
#   disvae sweep --config sample_configs/sweep_methods.yaml --out sweeps/methods
data: sprites
method: [beta-vae, beta-tcvae, factor-vae, dip-vae-ii]
beta: [4, 8] # beta-vae and beta-tcvae
gamma: [10, 40] # factor-vae
seeds: 5
