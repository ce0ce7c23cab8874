"""Speed, memory and accuracy. Every time is set beside a peer's, or a floor, from the same run."""
