"""What a method is written against: base classes, the schedule, the registry and plug-ins."""
