"""`resources.replicas`: several processes share each batch, over `torch.distributed`.

Replica 0, the leader, runs the ordinary trainer on a back end that deals each batch out. The
others only follow its orders, so they read no data and write no files. Only `group.py` needs
PyTorch, and it is imported when a job has replicas.
"""
