"""What a run changed, and which of that a person should look at before merging it."""
