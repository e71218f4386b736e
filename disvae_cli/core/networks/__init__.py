"""The architectures. Each is a function from (item shape, encoder outputs, decoder inputs) to its `Networks`."""
