"""The widget in which a reader labels scans."""
