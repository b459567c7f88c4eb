"""Builds the encoder's ONNX graph from Whisper-tiny's weights. Imported only until it is cached."""
