"""What the libraries' homes share."""
