"""From the scores of blocks to label maps, a timeline and events."""
