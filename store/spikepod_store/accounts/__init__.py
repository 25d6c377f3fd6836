"""Users, their tokens and their signed-in browsers."""
