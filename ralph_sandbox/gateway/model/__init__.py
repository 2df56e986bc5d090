"""The broker of model calls: it vets each one, adds the key, and meters the reply."""
