"""The commands: options, streams and exit statuses. No numerics."""
