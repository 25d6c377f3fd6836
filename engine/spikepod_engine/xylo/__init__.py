"""SynSense's Xylo chips: their limits, a model as their integers, and a simulator."""
