"""Built-in corpora and user files of pairs."""
