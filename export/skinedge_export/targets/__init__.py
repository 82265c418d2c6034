"""What an export adds to a bundle for native apps and for the web."""
