"""What a user can tell a model: labels, covariates and pose."""
