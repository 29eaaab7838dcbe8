"""What the model gets of a command's output."""
