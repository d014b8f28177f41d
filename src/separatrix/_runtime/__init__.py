"""What the machine provides: compilation, threads and vector instructions."""
