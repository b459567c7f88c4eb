"""Score a saved model, or cross-validate a method."""
