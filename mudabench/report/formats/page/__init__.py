"""What the HTML page shows, made ready for the templates, styles and scripts in `assets/`."""
