"""What people do about gates, stops and approvals. The pages, the API and the commands call the same functions."""
