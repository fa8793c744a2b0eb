"""lowpet's own stored files: counts, models, tables and figures."""
