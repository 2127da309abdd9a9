"""Files -> visibilities: the manifest, UVFITS, averaging and frames."""
