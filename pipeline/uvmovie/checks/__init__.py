"""How well a movie fits its data, and what to do when it does not."""
