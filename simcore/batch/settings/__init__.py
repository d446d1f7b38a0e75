"""The batch cluster, its rules and its policies, as users write them."""
