"""What was learned, and how it becomes values. Nothing here reads a frame or a file."""
