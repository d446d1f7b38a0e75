"""Finding the rules of a site that its log gives evidence of."""
