"""The passes behind standard errors, marginal effects, Firth's penalty and the evidence."""
