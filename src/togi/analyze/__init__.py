"""Shows where a model's time goes, what holds it back, and what more cores would buy."""
