"""The maximum-entropy neural classifier of Casaponsa et al. (2011)."""
