"""What gates and stops are, and which calls they meet. `rules.gates` says what follows from that."""
