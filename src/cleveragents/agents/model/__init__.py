"""The built-in agent: a model, a few tools, and a loop that can stop at any step."""
