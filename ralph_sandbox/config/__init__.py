"""Settings, policies, credentials and trust: all that is decided before a run starts."""
