"""Where audio comes from. Every source yields the frames of `frames.py`."""
