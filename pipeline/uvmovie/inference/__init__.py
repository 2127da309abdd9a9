"""An operator and its data -> images. Nothing here knows about files."""
