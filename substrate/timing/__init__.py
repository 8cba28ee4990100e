"""When a key's next event will come, how long it has left, how it will end, and whether it is overdue."""
