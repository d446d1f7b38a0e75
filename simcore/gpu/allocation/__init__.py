"""What every GPU kernel is given, and the rules about speed and preemption that they share."""
