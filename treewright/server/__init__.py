"""`treewright serve`: a JSON API for one model, and a web page that visualizes its parses."""
