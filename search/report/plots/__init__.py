"""Plots as data, and their drawing for pages and for papers."""
