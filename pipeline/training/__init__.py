"""Views, objectives and the epoch loop. Knows torch.distributed, not Ray."""
