"""The sandbox and gateway images: what goes into them, and in which layers."""
