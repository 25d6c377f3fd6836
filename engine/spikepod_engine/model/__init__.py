"""What a network is: its graph, its neurons, its starting weights and its file."""
