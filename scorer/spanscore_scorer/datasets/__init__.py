"""Where goldens and ready-made cases come from: the store, files and recorded traffic."""
