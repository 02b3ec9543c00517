"""Self-contained HTML reports, drawn from finished results."""
