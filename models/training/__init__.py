"""The trainer, optimizer and checkpoints."""
