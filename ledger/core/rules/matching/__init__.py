"""Which step a call is, when its sender does not say. docs/concepts/same-call.md explains the rule."""
