"""Taking measurements: stalls, the page cache, storage, fidelity, and trials in a subprocess."""
