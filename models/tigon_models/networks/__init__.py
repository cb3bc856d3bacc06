"""The PyTorch networks and the beam search over them."""
