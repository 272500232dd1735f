"""Configuration files, and where they live."""
