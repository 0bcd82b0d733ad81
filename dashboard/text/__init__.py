"""How states, events and agents' values are put into words and made safe to show."""
