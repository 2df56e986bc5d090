"""This machine: its programs, and the settings of its package managers."""
