"""What differs between the targets. A bundle gets leaderboard.py or library.py in place of this."""

from mxfp4_bundle.emitted.library import current_queue, zeroed_counters

__all__ = ["current_queue", "zeroed_counters"]
