"""Decoding, resampling and cutting audio into utterances."""
