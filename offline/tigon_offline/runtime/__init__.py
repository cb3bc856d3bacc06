"""What a long run needs around it: progress, a time budget, processes and checkpoints."""
