"""Workers that take plans from a shared PostgreSQL."""
