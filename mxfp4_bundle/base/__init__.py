"""Values and plumbing that every layer uses."""
