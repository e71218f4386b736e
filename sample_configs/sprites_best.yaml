# Sharp shapes and separate latents on sprites, without labels. docs/results.md has its scores.
method: beta-vae
data: sprites
beta: 2  # half the default: the latents keep more of each outline
steps: 8000
