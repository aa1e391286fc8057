"""Taking measurements: of the data, the machine, a loader's stalls, fidelity, and timed trials."""
