# iVAE (Khemakhem et al., 2020). The prior depends on a label, which only training needs.
method: ivae
condition: shape
