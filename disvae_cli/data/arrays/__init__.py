"""npy, npz and HDF5 files."""
