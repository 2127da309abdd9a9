"""From a movie to numbers. Nothing here draws, writes a file or imports torch."""
