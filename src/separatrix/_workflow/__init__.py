"""The jobs that users do with a table: fit, compare, evaluate, predict and summarise."""
