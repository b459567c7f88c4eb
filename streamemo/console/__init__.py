"""The supervisor's console: a web server, and the database behind it."""
