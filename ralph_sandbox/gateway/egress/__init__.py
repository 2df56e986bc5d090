"""The HTTP proxy through which a sandbox reaches the hosts that its policy allows."""
