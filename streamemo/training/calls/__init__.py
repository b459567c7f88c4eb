"""Whole calls that are known to be angry or calm: find them, analyse them, and replay them."""
