"""Strategize and Execute: the workspace, the agent at work, and the checks."""
