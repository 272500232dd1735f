"""Plans, profiles, gates, changes and confidence: pure rules with no I/O."""
