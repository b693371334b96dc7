"""Following an object that moves freely: turned in a hand, pushed or carried."""
