"""Control before the effect. docs/concepts/gates.md explains the rules."""
