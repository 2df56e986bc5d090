"""Takes a command's input to a running loop: build the spec, prepare the machine, execute."""
