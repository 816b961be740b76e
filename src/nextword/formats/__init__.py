"""From files to lines, records and pairs."""
