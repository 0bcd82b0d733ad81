"""Gets undos, probes and resumes to the executors that carry them out."""
