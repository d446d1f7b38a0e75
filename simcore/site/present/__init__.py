"""A site at the moment of collection, ready to be played forward."""
