"""Delivering the notifications that plans leave in the outbox."""
