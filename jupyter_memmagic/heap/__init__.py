"""What objects weigh and who refers to them. Nothing here runs user code."""
