"""The rules of the protocol. Nothing here knows about Django, a database, the network or the clock."""
