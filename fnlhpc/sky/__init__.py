"""The survey, realisations of the sky, and their observation."""
