"""Networks, checkpoints, film damage, losses, the trainer and evaluation."""
