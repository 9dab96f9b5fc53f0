"""Stands in for SAM 2, whose video predictor it imitates only in how that reads frames."""
