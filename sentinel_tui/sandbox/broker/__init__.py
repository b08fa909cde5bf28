"""Runs the signing program, ssh and the credential helper on the host for contained git, so keys stay outside."""
