"""Tells people of incidents: in Slack, PagerDuty or mail, or through a webhook."""
