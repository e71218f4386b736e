"""Finds the linear map of a latent space that suits a prior which depends on a label.

Such a prior makes the latents independent within each group of items. The likeliest map W therefore minimises the mean
of log diag(W C W') / 2 over the groups' covariances C, less log |det W| (Pham and Cardoso, 2001).
"""

import numpy as np

SHRINKAGE = 0.01  # of each group's covariance, towards that of all the items


def unmixing(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For N x D codes and N group numbers: the D x D matrix W, scaled so that `codes @ W.T` has unit variances."""
    from scipy.optimize import minimize

    size = codes.shape[1]
    members = [codes[groups == group] for group in np.unique(groups)]
    members = [own for own in members if len(own) > size]
    if size < 2 or not members:
        return np.eye(size)
    overall = np.cov(codes.T)
    covariances = np.stack([np.cov(own.T) + SHRINKAGE * overall for own in members])  # G x D x D
    shares = np.array([len(own) for own in members]) / sum(map(len, members))

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(size, size)
        products = matrix @ covariances
        variances = (products * matrix).sum(2)  # G x D
        gradient = np.einsum("g,gij->ij", shares, products / variances[..., None]) - np.linalg.inv(matrix).T
        return 0.5 * shares @ np.log(variances).sum(1) - np.linalg.slogdet(matrix)[1], gradient.ravel()

    start = np.diag(overall.diagonal() ** -0.5)
    matrix = minimize(cost, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(size, size)
    return matrix / np.sqrt((matrix @ overall * matrix).sum(1, keepdims=True))
