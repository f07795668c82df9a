"""All cells side by side: from traces to a `Report`, and from that to a table, plot or file."""
