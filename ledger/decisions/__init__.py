"""What people decide about runs. The pages and the API call the same functions."""
