text: first
# The program that the readiness probe runs.
probe: "true"
