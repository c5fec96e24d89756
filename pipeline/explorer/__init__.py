"""The report and the browser app."""
