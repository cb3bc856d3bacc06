"""`tigon.Client`: the service's routes as calls. It needs no model, and no runtime for one."""
