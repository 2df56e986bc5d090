"""The engine behind a Docker API: Docker itself, or Podman through its compatible socket.

Podman gives each container two more folders in memory, /var/tmp and /run.
"""
