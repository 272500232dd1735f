"""Running other programs: confined where the system allows it, and always bounded."""
