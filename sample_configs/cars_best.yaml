# Cars3D without labels. Give its file with --data. docs/results.md has its scores.
method: beta-vae
beta: 8
steps: 12000
