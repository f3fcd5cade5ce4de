"""Semi-supervised and twin support vector regressors."""
