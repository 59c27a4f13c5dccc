"""Speed and memory through each interface. Run `make bench`; docs/speed.md has the method and the current figures."""
