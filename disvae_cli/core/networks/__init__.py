"""The architectures. Each is a function from `Shapes` to its `Networks`."""
