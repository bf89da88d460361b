"""The four bulk calls and the operations that they start."""
