"""The objective as solvers see it, and the certificate that says when it is minimised."""
