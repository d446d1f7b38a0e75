"""What is made of a stored run: its frontier, and whether its gains hold."""
