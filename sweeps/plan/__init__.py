"""What is stored, whether it still holds, and the blocks that are missing."""
