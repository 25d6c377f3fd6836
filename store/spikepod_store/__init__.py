"""What the API and the workers share: the database, the stored files and the queue.

Most modules hold one subject's functions, which take the `Store` first. Nothing is imported here,
so that the children of `isolation` start without a database library.
"""
