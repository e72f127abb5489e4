"""Opening the file, and moving rows into and out of it in bounded memory."""
