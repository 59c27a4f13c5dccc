"""`show`: SVG and terminal rendering of graphs, trees and actions."""
