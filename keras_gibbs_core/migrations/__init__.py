"""Each older format, turned into today's when it is loaded. No other code asks for a version."""
