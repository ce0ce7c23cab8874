"""From the pixels of a video to regions of like texture."""
