"""What a server and its workers add: callers, notifications, the queue and its health."""
