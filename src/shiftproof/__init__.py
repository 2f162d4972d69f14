"""See how an image classifier breaks under shift, and which remedy is worth its cost."""
