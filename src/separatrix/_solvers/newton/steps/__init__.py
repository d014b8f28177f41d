"""Ways to propose the next step of a descent."""
