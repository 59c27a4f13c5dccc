"""Reading tools' JSON Schemas, and enforcing their keywords."""
