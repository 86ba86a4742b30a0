"""The fitted linear model: its terms, its fit, its ridge penalty and its predictions."""
