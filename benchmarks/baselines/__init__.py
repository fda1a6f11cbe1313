"""The published recipes, without optimisation and with each library's defaults."""
