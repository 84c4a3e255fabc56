"""What every model shares: its interface, loading, decoding and error isolation."""
