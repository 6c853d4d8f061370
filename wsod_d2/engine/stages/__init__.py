"""What a config needs before training, computed once and cached."""
