"""Stage 5: choose a tree's splits, by the GA or by Ward's clustering, and fit its SVMs."""
