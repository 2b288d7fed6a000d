"""Fine-tuning: from a trained model and new pairs to the model that training starts from."""
