"""Taking the agent's work back."""
