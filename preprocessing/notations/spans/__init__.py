"""From spans of a sentence to a program's literals, and back."""
