"""What follows from the curvature of a likelihood: covariances, Firth's fit, profiles and the evidence."""
