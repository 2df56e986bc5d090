"""`watch --web`: serves the runs, live, on the loopback."""
