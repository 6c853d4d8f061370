"""Object proposals: generators and file readers."""
