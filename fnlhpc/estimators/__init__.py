"""From cubic statistics to f_NL: the network, least squares and their calibration."""
