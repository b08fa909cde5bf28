"""A question for the person: how it is drawn, and which key may answer it."""
