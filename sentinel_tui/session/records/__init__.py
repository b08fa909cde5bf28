"""Events and the journal that keeps them."""
