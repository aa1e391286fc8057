"""Recording a loader's batches, and finding what the trainer waited for."""
