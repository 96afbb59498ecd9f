"""GPU MODE's side: its rules, its popcorn command, and the times that come back."""
