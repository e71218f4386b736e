# JointVAE (Dupont, 2018). The last latent is a class, and the others are Gaussian.
method: joint-vae
classes: 3  # sprites has three shapes
capacity: 20  # the Gaussian latents' KL at the end, in nats
