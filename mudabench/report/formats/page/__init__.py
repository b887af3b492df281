"""The code that prepares what the HTML page shows, for the templates, styles and scripts in `assets/`."""
