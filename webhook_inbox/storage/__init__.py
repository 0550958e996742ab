"""All raw SQL, and every change of an event's state as one function that is named by its verb."""
