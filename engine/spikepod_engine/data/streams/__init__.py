"""One recording of any length as a model's steps, a block at a time, in constant memory."""
