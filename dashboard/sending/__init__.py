"""What makes a form safe to send twice, to reload, and to save after someone else."""
