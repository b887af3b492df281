"""What a method is written against: the base classes, the schedule and the registry."""
