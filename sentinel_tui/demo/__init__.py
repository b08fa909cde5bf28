"""`sentinel demo`: a throwaway repository and a scripted model. The agent, the monitor and all else are real."""
