"""Where a queued plan runs: in this process, in the server, or on a worker."""
