"""Another program's agent, driven over the Agent Client Protocol."""
