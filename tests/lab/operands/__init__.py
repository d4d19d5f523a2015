"""What runs inside the operand containers: one coroutine per container."""
