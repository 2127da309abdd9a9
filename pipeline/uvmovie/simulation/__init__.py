"""Known skies seen by real or named arrays, for testing what such data can show."""
