"""What a model remembers of its training inputs, and how far new ones are from those."""
