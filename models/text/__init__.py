"""One text preparation, shared by training and serving."""
