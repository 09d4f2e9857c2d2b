"""Click prediction: encoding, models, training and evaluation."""
