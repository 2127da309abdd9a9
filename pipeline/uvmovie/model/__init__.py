"""What is believed of the sky, the instrument and the noise: small parts, each with its equation and its prior."""
