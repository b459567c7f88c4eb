"""One module for each of a supervisor's jobs. `app.py` gives each function its address."""
