"""An average of Gaussian processes: views of the features -> chains of kernels -> one predictive mixture."""
