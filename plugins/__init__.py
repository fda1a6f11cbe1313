"""This study's estimators and corpus formats. Every other module here is imported first."""
