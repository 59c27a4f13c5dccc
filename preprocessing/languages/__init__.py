"""Target languages: each is an ASDL grammar and two functions, text to tree and tree to text."""
