"""Drop-in replacements for other packages' encoders: `distenc.compat.dowhy` and `distenc.compat.blazing`."""
