"""The five tools that Sentinel carries out itself, for the built-in agent and for Pi."""
