"""What the settings are read from: the environment and the data folder."""
