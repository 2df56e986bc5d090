"""The container engine: its interface (protocol.py), how to open it (connect.py), Docker and Kubernetes."""
