"""The bounded search: it rules out whole sets of candidates by their floors, and costs only the few that are left."""
