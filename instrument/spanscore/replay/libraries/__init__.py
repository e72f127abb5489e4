"""Where each library runs a tool or a retriever. Each file's `PATCHES` are by the library's modules."""
