"""The trained model and its file format. NumPy only."""
