"""The experiments of the two papers, with their baselines. Nothing in the pipeline imports them."""
