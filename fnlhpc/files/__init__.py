"""Files as they come: HEALPix maps, masks, beams, spectra, a_lm and downloads."""
