"""What a file is to compute."""
