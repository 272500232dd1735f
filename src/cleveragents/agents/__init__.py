"""What does the work: a command, the built-in model loop, or an ACP agent."""
