"""The users of the cluster. Each is a soak.load.Caller, and checks every answer that it gets."""
