"""What Triton loads through the entry point `triton.backends`, whenever it is imported."""
