"""The commands, one module each. They parse flags, call the packages below, and print the result."""
