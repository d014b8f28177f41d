"""The cumulative model of ordered classes, by Newton's method."""
