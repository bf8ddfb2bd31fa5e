"""What a text says: whose words it holds, what it decides, and what a tool's output reports."""
