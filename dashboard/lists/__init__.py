"""The parts of the inbox, the run list and the incident page."""
