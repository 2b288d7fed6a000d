"""The task of learning a network from pairs: its losses, batches and symmetries."""
