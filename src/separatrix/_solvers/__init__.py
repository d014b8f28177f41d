"""The engines, and the certificate that they return."""
