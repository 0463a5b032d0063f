"""Long-running processes: background jobs, the HTTP API, the webhook and workers."""
