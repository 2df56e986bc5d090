"""Makes a run's private clone, takes its checkpoints and merges them. No other package runs host git."""
