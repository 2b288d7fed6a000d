"""What a sample is: named quantities on their domains, and how a network sees them."""
