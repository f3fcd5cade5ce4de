"""The built-in studies. Each is an ordinary sweep script, and a template for your own."""
