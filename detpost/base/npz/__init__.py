"""NumPy's .npy and .npz files, read and written without pickle."""
