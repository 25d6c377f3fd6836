"""From a neuron's equations to its steps. The build runs all but `evaluation`, without NumPy."""
