"""From a map to its statistics: masks, the banks of wavelets, and their third moments."""
