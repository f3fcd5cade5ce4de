"""Tables, tests, plots and the report, all made from a results folder alone."""
