"""One small protocol, and one adapter for each agent."""
