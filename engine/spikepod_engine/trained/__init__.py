"""What can be done with a trained model: run it, predict and evaluate."""
