"""Images -> what people look at. Nothing here imports torch."""
