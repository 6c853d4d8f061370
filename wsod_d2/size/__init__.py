"""Object size estimates, and the curriculum that they give."""
