"""One source of readings a module. Probes read; they never change what they measure."""
