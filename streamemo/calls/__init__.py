"""Events folded into streams and calls, which every view then shows. No I/O."""
