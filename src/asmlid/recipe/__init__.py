"""The recipe: what each stage makes, and from what."""
