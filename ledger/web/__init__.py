"""What the agents' routes and the people's routes share: keys and roles, bodies, answers and paging."""
