"""The imaging procedure: from an observation and a model to a fitted movie with its samples."""
