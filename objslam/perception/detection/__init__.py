"""Instance masks for frames that come without them."""
