"""Networks, losses and the trainer. The only place that imports JAX."""
