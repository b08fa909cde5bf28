"""How a principal's authority rises, and what follows from a refusal."""
